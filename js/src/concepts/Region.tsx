// An example with all but a discovered concept's region faded.
import { useLayoutEffect, useRef } from "preact/hooks";
import { inputsOf } from "../shared/format";
import type { Shown } from "../shared/protocol";
import { imageOf, sliceOf } from "../shared/Slices";
import { Lines } from "../shared/Trace";
import type { ConceptItem, Region } from "./protocol";

const AROUND = 16; // words of a text that are shown in a row

/** One pixel for each cell, stretched over the picture. Grey, and not black, lets a dark region show. */
export function Veil({ region, shown, slice }: { region: Region; shown: Shown; slice: number | null }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const [height, width] = region.shape.slice(-2);
  const depth = shown.slices && (shown.slices.at[sliceOf(shown, slice)] + 0.5) / shown.slices.count;
  const start = Math.floor((depth ?? 0) * region.shape[0]) * height * width;
  const cells = region.inside.slice(start, start + height * width);
  useLayoutEffect(() => {
    const pixels = Uint8ClampedArray.from([...cells].flatMap((cell) => [110, 110, 110, cell === "1" ? 0 : 220]));
    canvas.current?.getContext("2d")?.putImageData(new ImageData(pixels, width, height), 0, 0);
  }, [cells, width, height]);
  return <canvas ref={canvas} class="ics-veil" width={width} height={height} />;
}

export function Stretches({ region: { inside } }: { region: Region }) {
  const width = 100 / inside.length;
  return (
    <g class="ics-band-up" fill-opacity={0.3}>
      {[...inside].map((cell, i) => cell === "1" && <rect key={i} x={i * width} width={width} height="100" />)}
    </g>
  );
}

export function Marked({ words, inside }: { words: string[]; inside: string }) {
  return (
    <>
      {words.map((word, i) => (
        <span key={i}>{inside[i] === "1" ? <mark>{word}</mark> : word} </span>
      ))}
    </>
  );
}

interface ThumbProps {
  item: Pick<ConceptItem, "name" | "preview" | "words">;
  region: Region | null;
  columns: string[];
}

export function RegionThumb({ item, region, columns }: ThumbProps) {
  const inputs = inputsOf(item.preview);
  const shown = inputs.find(({ name }) => name === region?.input) ?? inputs[0];
  if (!region) return null;
  if (item.words) {
    const from = Math.max(0, Math.min(region.inside.indexOf("1") - 3, item.words.length - AROUND));
    return (
      <span class="ics-snippet">
        {from > 0 && "… "}
        <Marked words={item.words.slice(from, from + AROUND)} inside={region.inside.slice(from)} />
        {from + AROUND < item.words.length && "…"}
      </span>
    );
  }
  if (columns.length) {
    const cells = inputs.flatMap(({ row }) => row ?? []).filter(([column]) => columns.includes(column));
    return <span class="ics-snippet">{[`row ${item.name}`, ...cells.map((cell) => cell.join(" = "))].join(", ")}</span>;
  }
  if (shown.trace) {
    return (
      <svg class="ics-thumb" viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
        <Lines trace={{ ...shown.trace, lines: shown.trace.lines.slice(0, 3) }} />
        <Stretches region={region} />
      </svg>
    );
  }
  if (!shown.image) return <span class="ics-thumb ics-words">{shown.text}</span>;
  return (
    <span class="ics-veiled">
      <img class="ics-thumb" src={imageOf(shown, null)} alt="" draggable={false} />
      <Veil region={region} shown={shown} slice={null} />
    </span>
  );
}
