import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pai_formats.problems import PaiError
from pai_formats.rosters import MAX_USERS, Person, read_roster

PEOPLE = [
    Person("user1", 'semi;colon,"quote', "user1@example.org", groups=("vision", "speech")),
    Person("007", email="007@example.org"),
]


def saved(full_name="x", delimiter=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **dialect).writerows(
        [
            [full_name, "User name", "E-Mail", "Password", "Groups"],
            [full_name, "user1", "user1@example.org", PEOPLE[0].password, "vision, speech"],
            [full_name, "007", "007@example.org", "", ""],
        ]
    )
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "people.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_roster(path, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(saved("é").encode("utf-8-sig"), id="CSV UTF-8"),
        pytest.param(saved("Größe", ";").encode("cp1252"), id="German"),
        pytest.param(saved("Фамилия", ";").encode("cp1251"), id="Russian"),
        pytest.param(saved("表ポ").encode("cp932"), id="Japanese, with bytes like \\ and |"),
        pytest.param(saved("姓名").encode("gbk"), id="Chinese"),
        pytest.param(saved("é", "\t").encode("utf-16"), id="Unicode Text"),
        pytest.param(saved("é", lineterminator="\r").encode("mac-roman"), id="Macintosh"),
        pytest.param(f"```csv\r\n{saved()}```\r\n", id="code fence"),
        pytest.param(saved(quoting=csv.QUOTE_ALL, lineterminator="\t\n"), id="stray tabs"),
        pytest.param("sep=;\r\n" + saved("a, b, c, d, e, f", ";"), id="sep"),
        pytest.param("Class of 2027, autumn;;;;\n;;;;\n" + saved("x", ";") + ";;;;\n", id="title"),
        pytest.param(
            saved("two\nlines", quoting=csv.QUOTE_ALL).replace("two\n", "", 1), id="quoted"
        ),
        pytest.param(saved(quoting=csv.QUOTE_ALL).replace('","', '" , "', 7), id="spaces"),
        pytest.param(saved().replace(",007,", ',="007"\xa0,').encode("cp1252"), id="formula"),
    ],
)
def test_every_way_of_saving_reads_alike(read, content):
    assert read(content).people == PEOPLE


def test_what_a_spreadsheet_writes_is_what_is_read(read):
    passwords = st.text(st.sampled_from("ab\"',;|\t ü=\\"), max_size=12).map("<{}>".format)

    @given(passwords, st.sampled_from(",;\t|"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
    def check(password, delimiter, encoding):
        text = io.StringIO()
        rows = [["username", "password", "note"], ["user1", password, password]]
        csv.writer(text, delimiter=delimiter).writerows(rows)
        assert read(text.getvalue().encode(encoding)).people == [Person("user1", password)]

    check()


def test_a_password_in_a_code_page_is_never_guessed_at(read):
    content = "username;password\nuser1;größer als\n".encode("cp1252")
    with pytest.raises(PaiError, match=r"people.csv:2: The cell under `password` is not UTF-8"):
        read(content)
    assert read(content, encoding="cp1252").people[0].password == "größer als"
    with pytest.raises(PaiError, match="no encoding"):
        read(content, encoding="base64")


def test_excels_words_for_true_and_false(read):
    words = ["WAHR", "FAUX", "ИСТИНА", "YANLIŞ", "yes", ""]
    rows = "".join(f"user{n};{word}\n" for n, word in enumerate(words))
    admins = [person.is_admin for person in read(f"username;admin\n{rows}").people]
    assert admins == [True, False, True, False, True, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "No column is called `username`"),
        ("name,mail\nuser1,x\n", "No column is called `username`"),
        ("username\n", "lists 0 people"),
        ("username\n" + "user1\n" * (MAX_USERS + 1), "lists 1,001 people"),
        (b"PK\3\4...", "workbook"),
        ("username,login\nuser1,user1\n", ":1: `username` and `login` mean the same"),
        ('username,note\nuser1,"open\nuser2,x\n', ":2: A quoted cell does not end"),
        ('title\nusername,note\nuser1,"two\nlines"\n,x\n', ":5: This row has no user name"),
        ("username,password\nuser1,hidden,too\n", ":2: This row has more cells"),
        ("username;email\n1,23457E+11;\n", ":2: The spreadsheet took the username for a number"),
        ("username,password\nuser1,#NAME?\n", ":2: The spreadsheet took the password for"),
        ("username,admin\nuser1,hidden\n", ":2: The cell under `admin` is neither"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_fault_is_named_with_its_line(read, content, message):
    with pytest.raises(PaiError, match=message) as refusal:
        read(content)
    assert "hidden" not in repr(refusal.value.problems)
