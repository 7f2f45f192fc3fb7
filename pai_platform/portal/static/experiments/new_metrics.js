// Offers to load the page again once a running trial has metrics that have no chart yet.

const drawn = document.getElementById("more-metrics")?.dataset.metrics;

document.addEventListener("refreshed", () => {
  const region = document.getElementById("more-metrics");
  if (!region || region.dataset.metrics === drawn) return;
  // With nothing drawn so far, there is no zoom or reading place to lose.
  if (drawn) region.firstElementChild.hidden = false;
  else location.reload();
});
