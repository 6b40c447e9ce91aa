import { type ComponentChild, render } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { csvFile, download } from "./download";
import { Dropped, type Host } from "./host";

const PAINT = [
  "fill",
  "fill-opacity",
  "stroke",
  "stroke-width",
  "stroke-dasharray",
  "opacity",
  "font-size",
  "font-weight",
  "font-family",
  "text-anchor",
];

/** The chart as a file of its own: drawn inside the widget, so that the theme's colours can be written into it. */
function standalone(chart: ComponentChild, within: Element): { text: string; width: number; height: number } {
  const stage = within.appendChild(document.createElement("div"));
  render(chart, stage);
  const svg = stage.firstElementChild as SVGSVGElement;
  for (const element of svg.querySelectorAll<SVGElement>("*")) {
    const style = getComputedStyle(element);
    for (const name of PAINT) element.setAttribute(name, style.getPropertyValue(name));
  }
  for (const element of svg.querySelectorAll("*")) element.removeAttribute("style");
  const file = {
    text: new XMLSerializer().serializeToString(svg),
    width: svg.width.baseVal.value,
    height: svg.height.baseVal.value,
  };
  render(null, stage);
  stage.remove();
  return file;
}

async function asPng({ text, width, height }: ReturnType<typeof standalone>): Promise<Blob> {
  const image = new Image();
  image.src = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(text)}`;
  await image.decode();
  const canvas = new OffscreenCanvas(2 * width, 2 * height);
  canvas.getContext("2d")?.drawImage(image, 0, 0, 2 * width, 2 * height);
  return canvas.convertToBlob();
}

export function ExportMenu({ host, name, chart }: { host: Host; name: string; chart?(): ComponentChild }) {
  const menu = useRef<HTMLDetailsElement>(null);
  const [error, setError] = useState<string>();
  const drawn = () => standalone(chart?.(), menu.current?.closest(".icswidget") as Element);
  const formats: [string, string, boolean, () => Promise<Blob>][] = [
    [
      "html",
      "Interactive page (HTML)",
      host.can("html", {}),
      async () => new Blob([await host.ask("html", {})], { type: "text/html" }),
    ],
    ["svg", "Chart (SVG)", true, async () => new Blob([drawn().text], { type: "image/svg+xml" })],
    ["png", "Chart (PNG)", true, () => asPng(drawn())],
    ["csv", "Numbers (CSV)", host.can("csv", {}), async () => csvFile(await host.ask("csv", {}))],
  ];

  const offered = formats.filter(([suffix]) => chart || !["svg", "png"].includes(suffix));

  useEffect(() => {
    function leave({ type, target }: Event) {
      // A notebook may answer a click on the menu by focusing the cell around it.
      const around = type === "focusin" && (target as Node).contains(menu.current);
      if (!around && !menu.current?.contains(target as Node)) menu.current?.removeAttribute("open");
    }
    const events = ["pointerdown", "focusin"];
    for (const event of events) document.addEventListener(event, leave, true);
    return () => {
      for (const event of events) document.removeEventListener(event, leave, true);
    };
  }, []);

  function close() {
    menu.current?.removeAttribute("open");
    menu.current?.querySelector("summary")?.focus();
  }

  return (
    <details ref={menu} class="ics-export" onKeyDown={(event) => event.key === "Escape" && close()}>
      <summary>Export</summary>
      <div>
        {offered.map(([suffix, label, possible, make]) => (
          <button
            key={suffix}
            type="button"
            disabled={!possible}
            title={possible ? undefined : "Needs a running kernel."}
            onClick={() => {
              setError(undefined);
              close();
              make().then(
                (blob) => download(`${name}.${suffix}`, blob),
                (failure) => {
                  if (failure instanceof Dropped) return;
                  setError(failure.message);
                  menu.current?.setAttribute("open", "");
                },
              );
            }}
          >
            {label}
          </button>
        ))}
        {error && <p role="alert">{error}</p>}
      </div>
    </details>
  );
}
