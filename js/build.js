// Builds the committed bundle and its notices. With --check, fails if they are stale instead.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { build } from "esbuild";

const folder = "../icswidget/widgets/static";
const banner = "/* Generated from js/ by `make bundle`: do not edit. Third-party licences are in NOTICES.txt. */";
const { outputFiles, metafile } = await build({
  entryPoints: [
    { in: "src/index.tsx", out: "widget" },
    { in: "src/style.css", out: "widget" },
  ],
  outdir: folder,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  banner: { js: banner, css: banner },
  metafile: true,
  write: false,
});

const bundled = Object.values(metafile.outputs).flatMap((output) =>
  Object.keys(output.inputs).filter((path) => output.inputs[path].bytesInOutput > 0),
);
const packages = [...new Set(bundled.flatMap((path) => path.match(/^node_modules\/[^/]+/) ?? []))].sort();
const notices = packages.map((path) => {
  const licence = readdirSync(path).find((name) => /^licen[cs]e/i.test(name));
  return `${basename(path)}\n\n${readFileSync(`${path}/${licence}`, "utf8").trim()}\n`;
});
const files = {
  ...Object.fromEntries(outputFiles.map((file) => [basename(file.path), file.text])),
  "NOTICES.txt": ["widget.js bundles these packages.\n", ...notices].join("\n----\n\n"),
};

for (const [name, text] of Object.entries(files)) {
  if (!process.argv.includes("--check")) {
    writeFileSync(`${folder}/${name}`, text);
  } else if (readFileSync(`${folder}/${name}`, "utf8") !== text) {
    console.error(`${name} is stale: run make bundle.`);
    process.exitCode = 1;
  }
}
