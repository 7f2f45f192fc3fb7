// Hands the portal the token that the REST server left in the address, and takes it out of there.

const form = document.querySelector("main form");
form.elements.token.value = new URLSearchParams(location.hash.slice(1)).get("token") ?? "";
history.replaceState(null, "", location.pathname + location.search);
form.submit();
