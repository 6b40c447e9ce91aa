import { useState } from "preact/hooks";
import { SignKey } from "../shared/controls";
import { classWords, fixed, inputsOf } from "../shared/format";
import { useAnswer } from "../shared/hooks";
import { frozen } from "../shared/host";
import type { ConceptHost } from "./host";
import { InputView } from "./InputView";
import type { Box, ConceptItem } from "./protocol";

interface Props {
  host: ConceptHost;
  item: ConceptItem;
  concept: number | null;
  /** Present while a concept or an edit is being made. */
  drawing?: { boxes: Box[]; add(box: Box): void };
  slice: number | null;
  setSlice(to: number): void;
}

export function Example({ host, item, concept, drawing, slice, setSlice }: Props) {
  const state = host.state;
  const { text, row } = item.preview;
  const inputs = inputsOf(item.preview);
  const [opacity, setOpacity] = useState(0.75);
  const mapNote = concept === null ? null : state.rows[concept].mapNote;
  const mapless = concept !== null && state.rows[concept].ics.value === null;
  const wanted = concept !== null && !row && !drawing && !mapless;
  const maps = useAnswer(host, "maps", wanted && state.mapLayer ? { of: item.index } : null);
  const values = concept === null ? undefined : (maps.value?.values[concept] ?? undefined);
  const name = concept === null ? "" : state.rows[concept].name;
  const mapped = inputs.find((shown) => shown.name === maps.value?.input) ?? inputs[0];
  const region = concept === null || drawing ? null : item.regions[concept];
  const regioned = inputs.find((shown) => shown.name === region?.input) ?? inputs[0];
  const absent = state.noMap ?? frozen(host);
  return (
    <figure class="ics-example">
      <div class="ics-input">
        {inputs.map((shown, i) => (
          <InputView
            key={i}
            shown={shown}
            label={`Example ${item.name}`}
            map={values && maps.value && shown === mapped ? { ...maps.value, values, opacity } : undefined}
            region={
              region && shown === regioned && !state.rows[concept ?? 0].found?.columns.length
                ? { ...region, words: item.words }
                : undefined
            }
            slice={slice}
            setSlice={setSlice}
            drawing={
              drawing && shown === inputs.find(({ image }) => image)
                ? {
                    boxes: drawing.boxes.filter((box) => box.example === item.index).map((box) => box.edges),
                    add: (edges) => drawing.add({ example: item.index, edges }),
                  }
                : undefined
            }
          />
        ))}
      </div>
      <figcaption>
        <span class="ics-headline">
          <b class="ics-name" title={state.classes[state.target]}>
            {classWords(state.classes[state.target])}
          </b>
          <b>{fixed(item.value)}</b>
        </span>
        {text === undefined && (
          <span class="ics-name ics-quiet" title={item.name}>
            {row ? "row" : "example"} {item.name}
          </span>
        )}
        {item.predicted !== state.target && <span>The model says {classWords(state.classes[item.predicted])}.</span>}
        {item.label !== null && item.label !== item.predicted && (
          <span>A mistake: its label is {classWords(state.classes[item.label])}.</span>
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
              The ICS map: where “{name}” counts{state.mapLayer !== state.layer && `, as seen at ${state.mapLayer}`}.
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
