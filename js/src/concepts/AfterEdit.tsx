import { fixed, inputsOf } from "../shared/format";
import { useAnswer } from "../shared/hooks";
import type { Shown } from "../shared/protocol";
import type { ConceptHost } from "./host";
import { InputView } from "./InputView";
import type { ConceptItem } from "./protocol";

function changedColumns(before: Shown, after: Shown): string[][] {
  const old = new Map(before.row);
  return (after.row ?? []).filter(([column, value]) => old.has(column) && old.get(column) !== value);
}

function differs(before: Shown, after: Shown): boolean {
  const content = ({ image, slices, text, trace }: Shown) => JSON.stringify([image, slices, text, trace]);
  return after.row ? changedColumns(before, after).length > 0 : content(before) !== content(after);
}

function Changes({ before, after }: { before: Shown; after: Shown }) {
  const old = new Map(before.row);
  const changes = changedColumns(before, after);
  if (!changes.length) return <p class="ics-quiet">None of the columns shown above changes.</p>;
  return (
    <ul class="ics-text">
      {changes.map(([column, value]) => (
        <li key={column}>
          {column}: {old.get(column)} → <b>{value}</b>
        </li>
      ))}
    </ul>
  );
}

interface Props {
  host: ConceptHost;
  item: ConceptItem;
  concept: number;
  slice: number | null;
}

/** The example as an edit leaves it, with the class's probability there. */
export function AfterEdit({ host, item, concept, slice }: Props) {
  const { edit: caption } = host.state.rows[concept];
  const { value: preview, error } = useAnswer(host, "after", { of: [item.index, concept] });
  const { value } = item.effects[concept];
  const before = inputsOf(item.preview);
  const after = preview ? inputsOf(preview) : [];
  const former = (shown: Shown) => before.find((one) => one.name === shown.name) ?? before[0];
  const changed = after.filter((shown) => differs(former(shown), shown));
  return (
    <figure class="ics-example ics-after">
      <div class="ics-input">
        {(changed.length ? changed : after.slice(0, 1)).map((shown, i) =>
          shown.row ? (
            <Changes key={i} before={former(shown)} after={shown} />
          ) : (
            <InputView
              key={i}
              shown={shown}
              former={former(shown)}
              label={`Example ${item.name}. ${caption}`}
              slice={slice}
            />
          ),
        )}
      </div>
      <figcaption>
        <span class="ics-headline">
          <b class="ics-name" title={caption ?? undefined}>
            {caption}
          </b>
          {value !== null && <b>{fixed(item.value - value)}</b>}
        </span>
        {value === null && <span class="ics-quiet">The model was not run on this.</span>}
        {error && <span class="ics-quiet">{error}</span>}
      </figcaption>
    </figure>
  );
}
