// Sends only a folder's Markdown files, each with its path below the folder.
document.querySelector("#markdown-import").addEventListener("formdata", ({ formData }) => {
  const files = [...document.querySelectorAll("input[name=files]")].flatMap((input) => [...input.files]);
  formData.delete("files");
  const isMarkdown = (file) => /\.(md|markdown)$/i.test(file.name);
  for (const file of files.filter((file) => !isMarkdown(file)).slice(0, 100)) formData.append("left_out", file.name);
  for (const file of files.filter(isMarkdown)) {
    formData.append("files", file, file.name);
    formData.append("path", file.webkitRelativePath.replace(/^[^/]*\//, "") || file.name);
  }
});
