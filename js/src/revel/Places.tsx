// Where in the pictures or the signals one method's attributions lie, over all examples.
import { digitsFor, fixed, signed } from "../shared/format";
import type { PlaceMap } from "./protocol";

/** A fainter cell gets no sign. */
const CLEAR = 0.3;

export function Places({ places, method, largest }: { places: PlaceMap; method: number; largest: number }) {
  const { shape, names } = places;
  const [sizes, means] = [places.sizes[method], places.means[method]];
  const digits = digitsFor([largest]);
  const isTime = shape.length === 1;
  const across = shape[shape.length - 1];
  const perLayer = isTime ? across : across * across;

  function cell(i: number) {
    const share = sizes[i] / (largest || 1);
    return (
      <span
        key={i}
        data-size={sizes[i]}
        title={`${names[i]}: ${fixed(sizes[i], digits)} (${signed(means[i], digits)})`}
      >
        <i
          class={means[i] < 0 ? "ics-down" : "ics-up"}
          style={isTime ? { height: `${100 * share}%` } : { opacity: 0.75 * share }}
        />
        {share > CLEAR && across <= 16 && <b>{means[i] < 0 ? "−" : "+"}</b>}
      </span>
    );
  }

  return (
    <div class="ics-input">
      {places.name && <span class="ics-name ics-quiet">{places.name}</span>}
      <div class="ics-layers-of-places" role="img" aria-label="Importance by place. The list has the same numbers.">
        {Array.from({ length: names.length / perLayer }, (_, layer) => (
          <div key={layer} class={isTime ? "ics-places ics-in-time" : "ics-places"} style={{ "--across": across }}>
            {Array.from({ length: perLayer }, (_, i) => cell(layer * perLayer + i))}
          </div>
        ))}
      </div>
      <small class="ics-quiet">
        {
          ["Along the signal, from start to end", "By place in the picture", "By place in each layer, from the first"][
            shape.length - 1
          ]
        }
        . The largest is {fixed(largest, digits)} log-odds.
      </small>
    </div>
  );
}
