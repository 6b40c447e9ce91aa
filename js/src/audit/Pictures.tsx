// The examples that go with a finding or a confusion.
import { RegionThumb } from "../concepts/Region";
import { leadingCells, Thumb } from "../shared/controls";
import { cut } from "../shared/format";
import type { Preview } from "../shared/protocol";
import type { Picture, Sample } from "./protocol";

const CELLS = 6; // of a row

/** As `Thumb`, but a text or a row has the room to be read. A row starts with `columns`, or has `only` those. */
function Plain({ preview, columns, only }: { preview: Preview; columns: string[]; only: boolean }) {
  if (preview.image || preview.trace) return <Thumb preview={preview} alt="" />;
  const row = preview.row ?? [];
  const chosen = row.filter(([column]) => columns.includes(column));
  const cells = (only && chosen.length ? chosen : leadingCells(row, columns).slice(0, CELLS)).map((cell) =>
    cell.join(" = "),
  );
  return <span class="ics-snippet">{cut(preview.text ?? cells.join(", "), 150)}</span>;
}

interface Props {
  pictures: Picture[];
  columns?: string[];
  open?(example: number, why: boolean): void;
  /** Whether the model is at hand to explain an example. */
  explains: boolean;
}

export function WhyLink({ name, open }: { name: string; open(): void }) {
  return (
    <button type="button" class="ics-why-link" aria-label={`Why this answer for ${name}?`} onClick={open}>
      Why?
    </button>
  );
}

export function Pictures({ pictures, columns = [], open, explains }: Props) {
  return (
    <div class="ics-pictures">
      {pictures.map(({ index, name, preview, region, words, after }) => (
        <div key={index} class={after ? "ics-edited" : ""}>
          <button
            type="button"
            aria-label={preview.image || preview.trace ? `Show example ${name}` : undefined}
            title={name}
            aria-disabled={!open}
            onClick={() => open?.(index, false)}
          >
            {region ? (
              <RegionThumb item={{ name, preview, words }} region={region} columns={columns} />
            ) : (
              <Plain preview={preview} columns={columns} only={!!after} />
            )}
            {after && (
              <>
                <span aria-hidden="true">→</span>
                <Plain preview={after} columns={columns} only />
              </>
            )}
          </button>
          {explains && open && <WhyLink name={name} open={() => open(index, true)} />}
        </div>
      ))}
    </div>
  );
}

/** Text that names a found concept, beside what that concept looks like. */
export function Illustrated({ text, sample }: { text: string; sample?: Sample | null }) {
  if (!sample) return <>{text}</>;
  const { picture, description } = sample;
  if (description || !picture.region)
    return (
      <>
        {text} <span class="ics-quiet">{description && `[${description}]`}</span>
      </>
    );
  return (
    <span class="ics-illustrated">
      <RegionThumb item={picture} region={picture.region} columns={[]} close />
      <span>{text}</span>
    </span>
  );
}
