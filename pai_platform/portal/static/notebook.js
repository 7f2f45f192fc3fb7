// Goes on to the notebook as soon as its page says that it is ready.

function openIfReady() {
  const link = document.getElementById("ready");
  if (!link) return;
  document.removeEventListener("refreshed", openIfReady);
  location.replace(link.href);
}

document.addEventListener("refreshed", openIfReady);
openIfReady();
