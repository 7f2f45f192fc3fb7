// A page on another port of this host can replace the session's cookie with one of its author's.
// It cannot reach this origin's storage, so that remembers who signed in here.

import { _ } from "./i18n.js";
import { element } from "./ui.js";

const { user, cluster } = document.body.dataset;
const KEY = `${cluster}-user`;

function warnOfAnotherUser() {
  const expected = localStorage.getItem(KEY) ?? user;
  if (expected === user) return localStorage.setItem(KEY, user);
  const text = _("You signed in here as %(expected)s, but this session is of %(user)s. If that is not your doing, sign out.", { expected, user });
  const accept = element("button", { class: "small" }, _("It is my doing"));
  const notice = element("p", { class: "notice bad", role: "alert" }, text, " ", accept);
  accept.addEventListener("click", () => {
    localStorage.setItem(KEY, user);
    notice.remove();
  });
  document.querySelector("main").prepend(notice);
}

function forget({ type, target }) {
  const isSigningIn = type === "submit" ? target.closest(".login") : target.closest(".login a");
  if (isSigningIn) localStorage.removeItem(KEY);
}

if (user) warnOfAnotherUser();
document.addEventListener("submit", forget);
document.addEventListener("click", forget);
