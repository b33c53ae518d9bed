// Sends only a folder's JSON and YAML files, each with its path below the folder.
const folder = document.querySelector("#folder");
const pathOf = (file) => file.webkitRelativePath.replace(/^[^/]*\//, "");
const parts = () => [...folder.files].filter((file) => /\.(json|ya?ml)$/i.test(file.name) && !/(^|\/)\./.test(pathOf(file)));

folder.addEventListener("change", () => {
  const count = parts().length;
  const tooMany = `This folder has ${count} JSON and YAML files, which is too many to send. Upload a zip or tar archive of it.`;
  const none = folder.files.length && !count ? "This folder has no JSON or YAML file." : "";
  folder.setCustomValidity(count >= Number(folder.dataset.most) ? tooMany : none);
  folder.reportValidity();
});

// Choosing another source takes the place of the folder.
for (const other of document.querySelectorAll("#id_file, #id_url")) {
  other.addEventListener("input", () => {
    folder.value = "";
    folder.setCustomValidity("");
  });
}

folder.form.addEventListener("formdata", ({ formData }) => {
  formData.delete("folder");
  for (const file of parts()) {
    formData.append("folder", file, file.name);
    formData.append("path", pathOf(file));
  }
});
