// Builds a script and a style sheet for each widget, and their notices. With --check, fails if they are stale instead.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { build } from "esbuild";

const folder = "../icswidget/widgets/static";
const WIDGETS = ["audit", "concepts", "quiz", "revel"];
// The oldest that have all the styles in use: `:has`, container queries and `color-mix`.
const BROWSERS = ["chrome111", "edge111", "firefox121", "safari16.4"];
const banner = `/* Generated from js/ by \`make bundle\` for ${BROWSERS.join(", ")} and later: do not edit. Third-party licences are in NOTICES.txt. */`;

const files = {};
const bundled = [];
for (const name of WIDGETS) {
  const { outputFiles, metafile } = await build({
    entryPoints: [
      { in: `src/${name}/main.ts`, out: name },
      { in: `src/${name}/main.css`, out: name },
    ],
    outdir: folder,
    bundle: true,
    minify: true,
    format: "esm",
    target: BROWSERS,
    define: { IN_AUDIT: `${name === "audit"}` },
    banner: { js: banner, css: banner },
    metafile: true,
    write: false,
  });
  for (const { path, text } of outputFiles) {
    // A notebook has one set of styles for all its widgets, so each sheet is kept to its own kind.
    files[basename(path)] = path.endsWith(".css") ? text.replace(/\.icswidget\b/g, `.icswidget-${name}`) : text;
  }
  for (const { inputs } of Object.values(metafile.outputs)) {
    bundled.push(...Object.keys(inputs).filter((path) => inputs[path].bytesInOutput > 0));
  }
}

const packages = [...new Set(bundled.flatMap((path) => path.match(/^node_modules\/[^/]+/) ?? []))].sort();
const notices = packages.map((path) => {
  const licence = readdirSync(path).find((name) => /^licen[cs]e/i.test(name));
  return `${basename(path)}\n\n${readFileSync(`${path}/${licence}`, "utf8").trim()}\n`;
});
files["NOTICES.txt"] = ["The scripts in this folder bundle these packages.\n", ...notices].join("\n----\n\n");

for (const [name, text] of Object.entries(files)) {
  if (!process.argv.includes("--check")) {
    writeFileSync(`${folder}/${name}`, text);
  } else if (readFileSync(`${folder}/${name}`, "utf8") !== text) {
    console.error(`${name} is stale: run make bundle.`);
    process.exitCode = 1;
  }
}
