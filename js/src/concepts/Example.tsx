import { useState } from "preact/hooks";
import { Excerpt, SignKey } from "../shared/controls";
import { fixed, inputsOf } from "../shared/format";
import { useAnswer } from "../shared/hooks";
import { frozen } from "../shared/host";
import type { ConceptHost } from "./host";
import { InputView } from "./InputView";
import type { Box, ConceptItem } from "./protocol";

/** Present while a concept or an edit is being made. */
export interface Drawing {
  boxes: Box[];
  add(box: Box): void;
}

interface Props {
  host: ConceptHost;
  item: ConceptItem;
  concept: number;
  /** Whether to lay the concept's ICS map over it. */
  mapped: boolean;
  /** Its text, as that differs from the edited one. */
  pieces?: [string, boolean][];
  drawing?: Drawing;
  slice: number | null;
  setSlice(to: number): void;
}

export function Example({ host, item, concept, mapped, pieces, drawing, slice, setSlice }: Props) {
  const state = host.state;
  const { name, mapNote, columns } = state.rows[concept];
  const inputs = inputsOf(item.preview);
  const [opacity, setOpacity] = useState(0.75);
  const maps = useAnswer(host, "maps", mapped && state.mapLayer ? { of: item.index } : null);
  const values = maps.value?.values[concept];
  const underMap = inputs.find((shown) => shown.name === maps.value?.input) ?? inputs[0];
  const region = drawing || columns.length ? null : item.regions[concept];
  const underRegion = inputs.find((shown) => shown.name === region?.input) ?? inputs[0];
  const boxes = drawing && {
    boxes: drawing.boxes.filter((box) => box.example === item.index).map((box) => box.edges),
    add: (edges: number[]) => drawing.add({ example: item.index, edges }),
  };
  const views = inputs.map((shown, i) => (
    <InputView
      key={i}
      shown={shown}
      label={`Example ${item.name}`}
      map={values && maps.value && shown === underMap ? { ...maps.value, values, opacity } : undefined}
      region={region && shown === underRegion ? { ...region, words: item.words } : undefined}
      columns={columns}
      slice={slice}
      setSlice={setSlice}
      drawing={shown === inputs.find(({ image }) => image) ? boxes : undefined}
    />
  ));
  return (
    <figure class="ics-example">
      <div class="ics-input">
        {pieces ? <Excerpt pieces={pieces} /> : views}
        {pieces && pieces.map(([text]) => text).join("") !== item.preview.text && (
          <details>
            <summary class="ics-quiet">The whole text</summary>
            {views}
          </details>
        )}
      </div>
      <figcaption>
        <span class="ics-headline">
          <span class="ics-name" title={state.classes[state.target]}>
            {state.subject}
          </span>
          <b>{fixed(item.value)}</b>
        </span>
        {values && (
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
        {mapped && !values && (
          <span class="ics-quiet">
            {state.mapLayer ? (maps.error ?? "Drawing the map…") : (state.noMap ?? frozen(host))}
          </span>
        )}
      </figcaption>
    </figure>
  );
}
