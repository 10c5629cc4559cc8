// Rows as a CSV file that a spreadsheet opens without running anything.

function cell(value = "") {
  if (typeof value === "number") return String(value);
  const harmless = /^\s*[=+\-@]|^[\t\r]/.test(value) ? `'${value}` : value;
  return `"${harmless.replaceAll('"', '""')}"`;
}

/** Makes a file of objects that have the same keys. A column without any value is left out. */
export function toCsv(rows) {
  const columns = Object.keys(rows[0] ?? {}).filter((name) => rows.some((row) => row[name] !== undefined));
  const lines = [columns, ...rows.map((row) => columns.map((name) => cell(row[name])))];
  return new Blob(["\ufeff", ...lines.map((line) => `${line.join(",")}\r\n`)], { type: "text/csv" });
}
