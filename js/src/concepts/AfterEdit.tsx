import { Excerpt } from "../shared/controls";
import { fixed, inputsOf } from "../shared/format";
import type { Preview, Shown } from "../shared/protocol";
import { InputView } from "./InputView";
import type { Changed, ConceptItem } from "./protocol";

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
  if (!changes.length) return <p class="ics-quiet">None of the columns shown changes.</p>;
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
  item: ConceptItem;
  caption: string;
  /** How far the class's probability falls, or words on why that is not known. */
  fall: number | string;
  /** A saved result or a page holds only some. */
  changed?: Changed | null;
  slice: number | null;
}

function Inputs({ item, caption, preview, slice }: Props & { preview: Preview }) {
  const before = inputsOf(item.preview);
  const after = inputsOf(preview);
  const former = (shown: Shown) => before.find(({ name }) => name === shown.name) ?? before[0];
  const changed = after.filter((shown) => differs(former(shown), shown));
  return (
    <>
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
    </>
  );
}

/** The example as an edit leaves it, with the class's probability there. */
export function AfterEdit(props: Props) {
  const { item, caption, fall, changed } = props;
  return (
    <figure class={`ics-example ics-after ${changed ? "" : "ics-unpictured"}`}>
      <div class="ics-input">
        {changed?.pieces ? (
          <Excerpt pieces={changed.pieces[1]} />
        ) : (
          changed && <Inputs {...props} preview={changed.preview} />
        )}
      </div>
      <figcaption>
        <span class="ics-headline">
          <span class="ics-name">→ {caption}</span>
          {typeof fall === "number" && <b>{fixed(item.value - fall)}</b>}
        </span>
        {typeof fall === "string" && <span class="ics-quiet">{fall}</span>}
      </figcaption>
    </figure>
  );
}
