// Sends only a folder's Markdown files, each with its path below the folder.
document.querySelector("#markdown-import").addEventListener("formdata", ({ formData }) => {
  const files = [...document.querySelectorAll("input[name=files]")].flatMap((input) => [...input.files]);
  formData.delete("files");
  for (const file of files.filter((file) => /\.(md|markdown)$/i.test(file.name))) {
    formData.append("files", file, file.name);
    formData.append("path", file.webkitRelativePath.replace(/^[^/]*\//, "") || file.name);
  }
});
