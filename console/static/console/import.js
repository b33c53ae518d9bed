// Carries an import on from one batch to the next, and ticks or unticks every item of a preview.
document.querySelector("form[data-continue]")?.submit();
document.querySelector("#every-step")?.addEventListener("change", (event) => {
  for (const box of document.querySelectorAll("input[name=step]")) box.checked = event.target.checked;
});
