/** The link is attached while it is clicked, since some hosts only see the clicks that reach their page. */
export function download(name: string, blob: Blob) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  document.body.appendChild(link).click();
  link.remove();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** The byte order mark tells spreadsheets that the text is UTF-8. */
export function csvFile(text: string): Blob {
  return new Blob(["\ufeff", text], { type: "text/csv" });
}
