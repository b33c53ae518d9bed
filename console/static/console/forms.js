// Rows that can be added, moved and removed, and fields that show only while they apply.
const form = document.querySelector("#content-main form");

// Back brings back what was typed, but not rows that were added or removed, so leaving those is asked about.
let hasOtherRows = false;
form.addEventListener("submit", () => (hasOtherRows = false));
addEventListener("beforeunload", (event) => hasOtherRows && event.preventDefault());

const stateOf = (name) => {
  const control = form.elements[name];
  return control.dataset.states ? (JSON.parse(control.dataset.states)[control.value] ?? "") : control.value.trim();
};

function showWhatApplies() {
  for (const control of form.querySelectorAll("[data-shown-if]")) {
    const conditions = Object.entries(JSON.parse(control.dataset.shownIf));
    const applies = conditions.every(([name, values]) => values.includes(stateOf(name)) || (values.includes("*") && stateOf(name)));
    control.closest(".cell, .form-row").hidden = !applies;
  }
  for (const section of form.querySelectorAll("fieldset.module")) section.hidden = !section.querySelector(".form-row:not([hidden])");
}

function number(rowset) {
  const noun = rowset.dataset.noun;
  [...rowset.querySelector("ol").children].forEach((row, index) => {
    for (const button of row.querySelectorAll("button")) button.ariaLabel = `${button.textContent}: ${noun} ${index + 1}`;
  });
}

for (const rowset of form.querySelectorAll(".rowset")) {
  number(rowset);
  rowset.addEventListener("click", ({ target }) => {
    const [action, row, list] = [target.dataset.row, target.closest("li"), rowset.querySelector("ol")];
    if (!action) return;
    if (action === "add") {
      const key = `n${Math.random().toString(36).slice(2, 10)}`;
      list.insertAdjacentHTML("beforeend", rowset.querySelector("template").innerHTML.replace(/(?<=-|value=")NEW(?=[-"])/g, key));
      list.lastElementChild.querySelector(".cell > :not(span)").focus();
    } else if (action === "up") {
      row.previousElementSibling?.before(row);
      target.focus();
    } else {
      row.remove();
      rowset.querySelector("[data-row=add]").focus();
    }
    hasOtherRows = true;
    number(rowset);
    rowset.dispatchEvent(new Event("input", { bubbles: true }));
  });
}

form.addEventListener("input", showWhatApplies);
// Back restores the values of the controls after the page has loaded.
addEventListener("pageshow", showWhatApplies);
showWhatApplies();
