import pytest

from tests.support.api_server import PASSWORD

USERS, GROUPS, ME = "/api/v2/users", "/api/v2/groups", "/api/v2/users/me"


def refusal(response):
    return response.status_code, response.json()["code"]


def rights(client):
    me = client.get(ME).json()
    return me["admin"], me["virtualCluster"]


def test_a_user_is_created_changed_and_removed(api, admin):
    fields = {"username": "new", "email": "new@example.org", "extension": {"theme": "dark"}}
    creation = {**fields, "password": PASSWORD, "virtualCluster": ["vision"]}
    assert admin.post(USERS + "/", json=creation).status_code == 201
    assert refusal(admin.post(USERS, json=creation)) == (409, "ConflictUserError")
    new = api.with_token(api.log_in("new", PASSWORD).json()["token"])
    assert rights(new) == (False, ["default", "vision"])

    change = {"data": {"username": "new", "virtualCluster": []}, "patch": True}
    assert admin.put(USERS, json=change).status_code == 201
    assert rights(new) == (False, ["default"])
    assert admin.get("/api/v2/user/new").json().items() >= fields.items()
    assert [user["username"] for user in admin.get(USERS).json()] == ["admin", "new"]
    assert [user["username"] for user in new.get(USERS).json()] == ["new"]

    assert admin.delete(f"{USERS}/new").status_code == 200
    admin.post(USERS, json=creation).raise_for_status()
    assert new.get(ME).status_code == 401, "a token must not pass to a later user of its name"


def test_a_refused_creation_leaves_no_user(admin):
    creation = {"username": "new", "password": PASSWORD, "virtualCluster": ["none"]}
    assert refusal(admin.post(USERS, json=creation)) == (404, "NoVirtualClusterError")
    assert refusal(admin.get(f"{USERS}/new")) == (404, "NoUserError")


def test_names_that_would_be_mistaken_for_others_are_refused(admin):
    for name in ("a~b", "a/b", "..", "admin\n", " admin", "me", "", "x" * 65):
        response = admin.post(USERS, json={"username": name, "password": PASSWORD})
        assert refusal(response) == (400, "InvalidParametersError"), name


def test_changing_ones_password_needs_the_old_one_and_ends_logins(api, owner):
    script = api.with_token(owner.post("/api/v2/tokens/application").json()["token"])

    def change(**fields):
        return owner.put(ME, json={"data": {"username": "owner", **fields}})

    assert refusal(change(newPassword="another one"))[1] == "InvalidParametersError"
    assert (
        refusal(change(newPassword="another one", oldPassword="?"))[1] == "IncorrectPasswordError"
    )
    assert change(newPassword="another one", oldPassword=PASSWORD).status_code == 201
    assert (owner.get(ME).status_code, script.get(ME).status_code) == (401, 200)
    assert [api.log_in("owner", p).status_code for p in (PASSWORD, "another one")] == [400, 200]


def test_nobody_can_raise_their_own_rights(owner):
    wish = {"username": "owner", "admin": True, "virtualCluster": ["vision"]}
    owner.put(ME, json={"data": {**wish, "grouplist": ["admingroup"], "extension": wish}})
    v1 = {**wish, "password": PASSWORD, "modify": True}
    assert refusal(owner.put("/api/v1/user", json=v1)) == (403, "ForbiddenUserError")
    assert rights(owner) == (False, ["default"])


def test_the_cluster_cannot_lose_its_configured_admin(admin):
    attempts = [
        admin.delete(f"{USERS}/admin"),
        admin.put(USERS, json={"data": {"username": "admin", "admin": False}}),
        admin.put(f"{USERS}/admin/grouplist", json={"grouplist": []}),
        admin.request("DELETE", f"{USERS}/admin/group", json={"groupname": "admingroup"}),
        admin.delete(f"{GROUPS}/admingroup"),
        admin.put(GROUPS, json={"data": {"groupname": "admingroup", "extension": {"acls": {}}}}),
    ]
    assert [response.status_code for response in attempts] == [403] * 6
    assert rights(admin) == (True, ["default", "vision"])


def test_v1_manages_users_with_forms(api, admin):
    form = {"username": "new", "password": PASSWORD, "admin": "false", "modify": "false"}
    assert admin.put("/api/v1/user", data=form).status_code == 201
    assert refusal(admin.put("/api/v1/user", data=form)) == (409, "ConflictUserError")
    clusters = "/api/v1/user/new/virtualClusters"
    unknown = admin.put(clusters, data={"virtualClusters": "none"})
    assert refusal(unknown) == (400, "NoVirtualClusterError")
    assert admin.put(clusters, data={"virtualClusters": "vision, default"}).status_code == 201
    listed = {"username": "new", "admin": "false", "virtualCluster": "default,vision"}
    assert admin.get("/api/v1/user").json()[1] == listed

    own_change = {**form, "password": "another one", "modify": "true"}
    assert api.as_user("new").put("/api/v1/user", data=own_change).status_code == 201
    assert api.log_in("new", "another one").status_code == 200
    assert admin.request("DELETE", "/api/v1/user", data={"username": "new"}).status_code == 200
    assert refusal(admin.put("/api/v1/user", data=own_change)) == (404, "NoUserError")


def test_a_group_gives_its_members_its_rights_while_it_exists(admin, owner):
    extension = {"acls": {"admin": False, "virtualClusters": ["vision"]}, "room": 12}
    group = {"groupname": "lab", "description": "", "externalName": "", "extension": extension}
    assert admin.post(GROUPS, json=group).status_code == 201
    assert admin.post(GROUPS, json=group).status_code == 409
    assert admin.put(f"{USERS}/owner/group/", json={"groupname": "lab"}).status_code == 201
    assert rights(owner) == (False, ["default", "vision"])
    members = admin.get(f"{GROUPS}/lab/userlist").json()
    assert members == [{"username": "owner", "clusterAdmin": False}]

    admin.put(GROUPS, json={"data": {"groupname": "lab", "description": "Eyes."}, "patch": True})
    assert owner.get(f"{GROUPS}/lab").json() == {**group, "description": "Eyes."}
    admin.put(GROUPS, json={"data": {"groupname": "lab", "extension": {"acls": {"admin": True}}}})
    assert rights(owner)[0] is True
    assert admin.delete(f"{GROUPS}/lab").status_code == 201
    assert rights(owner) == (False, ["default"])


@pytest.mark.parametrize(
    ("acls", "change"),
    [
        ({"admin": True}, {"admin": False}),
        ({"virtualClusters": ["vision"]}, {"virtualCluster": []}),
    ],
)
def test_taking_a_right_away_works_whichever_group_gave_it(admin, owner, acls, change):
    admin.post(GROUPS, json={"groupname": "lab", "extension": {"acls": acls}})
    admin.put(f"{USERS}/owner/grouplist", json={"grouplist": ["lab"]})
    assert rights(owner)[1] == ["default", "vision"]
    admin.put(USERS, json={"data": {"username": "owner", **change}})
    assert rights(owner) == (False, ["default"])
