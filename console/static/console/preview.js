// Shows what the server makes of a form while it is being typed. Each panel has one request under way at a time.
for (const panel of document.querySelectorAll("[data-preview]")) {
  const form = panel.closest("form");
  let timer;
  let latest = Promise.resolve();

  const refresh = async () => {
    const response = await fetch(panel.dataset.preview, { method: "POST", body: new FormData(form), redirect: "error" }).catch(() => null);
    if (response?.ok) panel.innerHTML = await response.text();
    else panel.textContent = "There is no preview just now. Your session may have ended, or you have switched tenant.";
  };

  // A panel that waits is costly, so it is left alone until something changes.
  const waits = "waits" in panel.dataset;
  form.addEventListener("input", ({ target }) => {
    if (waits && target.name?.startsWith("sample_")) return;
    clearTimeout(timer);
    timer = setTimeout(() => (latest = latest.then(refresh)), waits ? 800 : 300);
  });
  if (!waits) latest = refresh();
}
document.querySelector("#sample_caller")?.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
