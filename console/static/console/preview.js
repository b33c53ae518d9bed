// Shows what the server makes of an editor's form while it is being typed. One request is under way at a time.
const preview = document.querySelector("[data-preview]");
const form = preview.closest("form");
let timer;
let latest = Promise.resolve();

async function refresh() {
  const response = await fetch(preview.dataset.preview, { method: "POST", body: new FormData(form), redirect: "error" }).catch(() => null);
  if (response?.ok) preview.innerHTML = await response.text();
  else preview.textContent = "There is no preview just now. Your session may have ended, or you have switched tenant.";
}

form.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(() => (latest = latest.then(refresh)), 300);
});
form.elements.sample_caller?.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
latest = refresh();
