// One of an example's inputs, with a concept's map over it.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { leadingCells, Word } from "../shared/controls";
import type { Region, Shown } from "../shared/protocol";
import { imageOf, SliceSlider, sliceOf } from "../shared/Slices";
import { Bands, Lines, Trace } from "../shared/Trace";
import { Marked, Outline, Stretches } from "./Region";

const CELLS = 60; // the most that a preview holds of a row
const [UP, DOWN] = [
  [0, 150, 255],
  [255, 110, 0],
];

/** One pixel for each position, stretched over the picture by the browser. */
function Heat({ shape: [height, width], values, opacity }: { shape: number[]; values: number[]; opacity: number }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  useLayoutEffect(() => {
    const pixels = Uint8ClampedArray.from(
      values.flatMap((value) => [...(value > 0 ? UP : DOWN), 255 * Math.abs(value)]),
    );
    canvas.current?.getContext("2d")?.putImageData(new ImageData(pixels, width, height), 0, 0);
  }, [values, width, height]);
  const peaks = [1, -1].flatMap((sign) => {
    const place = values.reduce((best, value, i) => (sign * value > sign * values[best] ? i : best), 0);
    const style = {
      left: `${(100 * ((place % width) + 0.5)) / width}%`,
      top: `${(100 * (Math.floor(place / width) + 0.5)) / height}%`,
    };
    return sign * values[place] > 0.3 && opacity > 0 ? [{ sign, style }] : [];
  });
  return (
    <>
      <canvas ref={canvas} class="ics-heat" width={width} height={height} style={{ opacity }} />
      {peaks.map(({ sign, style }) => (
        <span key={sign} class="ics-peak" style={style} aria-hidden="true">
          {sign > 0 ? "+" : "−"}
        </span>
      ))}
    </>
  );
}

function Boxes({ boxes, add }: { boxes: number[][]; add(edges: number[]): void }) {
  const [drag, setDrag] = useState<number[] | null>(null);
  const where = (event: PointerEvent) => {
    const { left, top, width, height } = (event.currentTarget as Element).getBoundingClientRect();
    return [(event.clientX - left) / width, (event.clientY - top) / height].map((at) => Math.min(1, Math.max(0, at)));
  };
  const edges = ([a, b, c, d]: number[]) => [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)];
  return (
    <div
      class="ics-boxes"
      onPointerDown={(event) => {
        event.currentTarget.setPointerCapture(event.pointerId);
        setDrag([...where(event), ...where(event)]);
      }}
      onPointerMove={(event) => drag && setDrag([drag[0], drag[1], ...where(event)])}
      onPointerCancel={() => setDrag(null)}
      onPointerUp={(event) => {
        const box = drag && edges([drag[0], drag[1], ...where(event)]);
        if (box && box[2] - box[0] > 0.05 && box[3] - box[1] > 0.05) add(box);
        setDrag(null);
      }}
    >
      {[...boxes, ...(drag ? [edges(drag)] : [])].map(([left, top, right, bottom], i) => (
        <i key={i} style={{ inset: [top, 1 - right, 1 - bottom, left].map((side) => `${100 * side}%`).join(" ") }} />
      ))}
    </div>
  );
}

export interface Overlay {
  shape: number[];
  values: number[];
  words: string[] | null;
  opacity: number;
}

interface Props {
  shown: Shown;
  label: string;
  map?: Overlay;
  /** Of a discovered concept. */
  region?: Region & { words: string[] | null };
  /** The input before an edit. A signal is drawn over it. */
  former?: Shown;
  /** Those of a row that it starts with. */
  columns?: string[];
  slice: number | null;
  /** Gives a volume its slider. */
  setSlice?(to: number): void;
  drawing?: { boxes: number[][]; add(edges: number[]): void };
}

function Picture({ shown, label, map, region, slice, setSlice, drawing }: Props) {
  const { slices, width = 1, height = 1 } = shown;
  const at = sliceOf(shown, slice);
  const plane = map?.shape.slice(-2) ?? [];
  const size = plane[0] * plane[1];
  return (
    <>
      <div class={`ics-picture ${width < 100 ? "ics-coarse" : ""}`} style={{ "--shape": width / height }}>
        <img src={imageOf(shown, slice)} alt={label} style={{ filter: map ? `grayscale(${map.opacity})` : "none" }} />
        {map && <Heat shape={plane} values={map.values.slice(at * size, (at + 1) * size)} opacity={map.opacity} />}
        {region && <Outline region={region} shown={shown} slice={slice} />}
        {drawing && <Boxes {...drawing} />}
      </div>
      {slices && setSlice && <SliceSlider slices={slices} value={at} set={setSlice} />}
    </>
  );
}

export function InputView(props: Props) {
  const { shown, label, map, region, former, columns = [] } = props;
  const { name, image, text, row, trace } = shown;
  const values = map?.values.map((value) => value * Math.min(1, map.opacity / 0.75)) ?? [];
  return (
    <div class="ics-input">
      {name && <span class="ics-name ics-quiet">{name}</span>}
      {image && <Picture {...props} />}
      {trace && (
        <Trace trace={trace} label={label}>
          {former?.trace && !trace.image && <Lines trace={former.trace} beside={trace} class="ics-former" />}
          <Lines trace={trace} beside={former?.trace} />
          <Bands values={values} edges={[...values.keys(), values.length].map((i) => i / values.length)} />
          {region && <Stretches region={region} />}
        </Trace>
      )}
      {text !== undefined && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls
        <p class="ics-text" tabIndex={0}>
          {map?.words?.map((word, i) => (
            <Word key={i} value={values[i]}>
              {word}
            </Word>
          )) ?? (region?.words ? <Marked words={region.words} inside={region.inside} /> : text)}
        </p>
      )}
      {row && (
        <dl class="ics-text ics-record" tabIndex={0}>
          {leadingCells(row, columns).map(([column, value]) => (
            <div key={column} class={columns.includes(column) ? "ics-marked" : ""}>
              <dt title={column}>{column}</dt>
              <dd title={value}>{value}</dd>
            </div>
          ))}
        </dl>
      )}
      {row?.length === CELLS && <span class="ics-quiet">Only the first {CELLS} columns are shown.</span>}
    </div>
  );
}
