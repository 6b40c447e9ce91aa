import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { SignKey, Word } from "../shared/controls";
import { fixed } from "../shared/format";
import { useAnswer } from "../shared/hooks";
import { frozen } from "../shared/host";
import type { ConceptHost } from "./host";
import type { Box, ConceptItem } from "./protocol";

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

interface Props {
  host: ConceptHost;
  item: ConceptItem;
  concept: number | null;
  /** Present while a concept or an edit is being made. */
  drawing?: { boxes: Box[]; add(box: Box): void };
}

export function Example({ host, item, concept, drawing }: Props) {
  const state = host.state;
  const { image, text, row, width = 1, height = 1 } = item.preview;
  const [opacity, setOpacity] = useState(0.75);
  const mapNote = concept === null ? null : state.rows[concept].mapNote;
  const mapless = concept !== null && state.rows[concept].ics.value === null;
  const wanted = concept !== null && !row && !drawing && !mapless;
  const maps = useAnswer(host, "maps", wanted && state.mapLayer ? { of: item.index } : null);
  const values = concept === null ? undefined : (maps.value?.values[concept] ?? undefined);
  const name = concept === null ? "" : state.rows[concept].name;
  const absent = state.noMap ?? frozen(host);
  return (
    <figure class="ics-example">
      {image && (
        <div class={`ics-picture ${width < 100 ? "ics-coarse" : ""}`} style={{ aspectRatio: `${width} / ${height}` }}>
          <img src={image} alt={`Example ${item.name}`} style={{ filter: values ? `grayscale(${opacity})` : "none" }} />
          {values && maps.value && <Heat shape={maps.value.shape} values={values} opacity={opacity} />}
          {drawing && (
            <Boxes
              boxes={drawing.boxes.filter((box) => box.example === item.index).map((box) => box.edges)}
              add={(edges) => drawing.add({ example: item.index, edges })}
            />
          )}
        </div>
      )}
      {text !== undefined && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls
        <p class="ics-text" tabIndex={0}>
          {values && maps.value?.words
            ? maps.value.words.map((word, i) => (
                <Word key={i} value={values[i] * Math.min(1, opacity / 0.75)}>
                  {word}
                </Word>
              ))
            : text}
        </p>
      )}
      {row && (
        <dl class="ics-text ics-record" tabIndex={0}>
          {row.map(([column, value]) => (
            <div key={column}>
              <dt title={column}>{column}</dt>
              <dd title={value}>{value}</dd>
            </div>
          ))}
        </dl>
      )}
      <figcaption>
        <span class="ics-headline">
          <b class="ics-name" title={state.classes[state.target]}>
            {state.classes[state.target]}
          </b>
          <b>{fixed(item.value)}</b>
        </span>
        {text === undefined && (
          <span class="ics-name ics-quiet" title={item.name}>
            example {item.name}
          </span>
        )}
        {item.predicted !== state.target && <span>The model says {state.classes[item.predicted]}.</span>}
        {item.label !== null && item.label !== item.predicted && (
          <span>A mistake: its label is {state.classes[item.label]}.</span>
        )}
        {wanted && values && (
          <>
            <label class="ics-field">
              <span>Map</span>
              <input
                type="range"
                aria-label="Map opacity"
                min={0}
                max={1}
                step={0.05}
                value={opacity}
                onInput={(event) => setOpacity(event.currentTarget.valueAsNumber)}
              />
            </label>
            <SignKey up="raises" down="lowers" />
            <span class="ics-quiet">
              Where “{name}” counts{state.mapLayer !== state.layer && `, as seen at ${state.mapLayer}`}.
            </span>
            {mapNote && <span class="ics-flag">{mapNote}</span>}
          </>
        )}
        {wanted && !values && (
          <span class="ics-quiet">{state.mapLayer ? (maps.error ?? "Drawing the map…") : absent}</span>
        )}
      </figcaption>
    </figure>
  );
}
