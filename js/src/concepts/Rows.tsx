// One line for each concept: its pictures, its name, its bar on the null, and its number.
import { Fragment } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Thumb } from "../shared/controls";
import { Group } from "../shared/Group";
import { useAnswer, useInSight } from "../shared/hooks";
import type { ConceptHost } from "./host";
import { type Line, layOut, type View } from "./lines";
import { Axis, Marks, ROW_HEIGHT, type Scale } from "./marks";
import type { ConceptItem, Section } from "./protocol";
import { RegionThumb } from "./Region";

const UNFOLDED = 10; // rows, up to which even those that do not matter are shown at first
const ROOMY = 7; // rows, up to which their pictures are larger

interface Props {
  host: ConceptHost;
  view: View;
  items: Map<number, ConceptItem>;
  chosen: number;
  /** With an example if one of the row's pictures was pressed. */
  choose(concept: number, example?: number): void;
}

function EditedThumb({ host, of }: { host: ConceptHost; of: [number, number] }) {
  const { value } = useAnswer(host, "after", { of });
  return value && <Thumb preview={value.preview} alt="" />;
}

/** What a concept looks like: its regions, its own items, or examples as its edit leaves them. */
export function Pictures({ host, items, concept }: Pick<Props, "host" | "items"> & { concept: number }) {
  const { found, edit, best, pictures } = host.state.rows[concept];
  return (
    <span class={`ics-best ${found?.unstable ? "ics-unstable" : ""}`}>
      {pictures.map((preview, i) => (
        <Thumb key={i} preview={preview} alt="" />
      ))}
      {!pictures.length &&
        best.map((index) => {
          const item = items.get(index);
          return (
            <span key={index} data-best={index}>
              {found && item && <RegionThumb item={item} region={item.regions[concept]} columns={[]} close />}
              {!found && edit && !host.state.partial && <EditedThumb host={host} of={[index, concept]} />}
            </span>
          );
        })}
    </span>
  );
}

export function hasPictures(items: Map<number, ConceptItem>): boolean {
  const preview = items.values().next().value?.preview;
  return !!(preview?.image || preview?.trace);
}

function Row({ line, x, concept, ...props }: Props & { line: Line; x: Scale; concept: number }) {
  const { row, marks, text, ownText } = line;
  const isChosen = props.chosen === concept;
  const button = useInSight<HTMLButtonElement>(isChosen);
  function press({ target }: MouseEvent) {
    const example = (target as Element).closest<HTMLElement>("[data-best]")?.dataset.best;
    props.choose(concept, example === undefined ? undefined : Number(example));
  }
  return (
    <button
      ref={button}
      type="button"
      class={`ics-row ics-is-${marks.mark.verdict}`}
      data-row={concept}
      aria-pressed={isChosen}
      title={`${row.title}. ${marks.mark.sentence}`}
      onClick={press}
    >
      {hasPictures(props.items) && <Pictures host={props.host} items={props.items} concept={concept} />}
      <span class="ics-label">
        <span class="ics-name">{row.title}</span>
        <small>
          <span class="ics-verdict">{marks.mark.words}</span>
          {row.title !== row.name && ` · ${row.name}`}
        </small>
      </span>
      <svg height={ROW_HEIGHT} aria-hidden="true">
        <Marks x={x} {...marks} />
      </svg>
      <span class="ics-numbers">
        <span class="ics-value">{text}</span>
        {ownText && <small title="In the selected example">{ownText}</small>}
      </span>
    </button>
  );
}

function Key({ view: { drawn }, lines }: { view: View; lines: Line[] }) {
  const some = (has: (marks: Line["marks"]) => unknown) => lines.some(({ marks }) => has(marks));
  const isOne = some(({ own }) => own);
  return (
    <div class="ics-key">
      <span>
        <i class="ics-swatch ics-up" /> {drawn === "tcav" ? "all the examples" : "mean of the examples"}
      </span>
      {isOne && (
        <span>
          <i class="ics-swatch ics-up ics-thin" /> the selected one
        </span>
      )}
      {!isOne && drawn !== "tcav" && (
        <span>
          <i class="ics-dots">∙∙∙</i> each example
        </span>
      )}
      {some(({ mark }) => mark.chance || typeof mark.control === "number") && (
        <span>
          <i class="ics-swatch ics-grey" /> chance
          {some(({ mark }) => typeof mark.control === "number") && ", or as much taken out elsewhere"}
        </span>
      )}
      {some(({ mark }) => mark.rough) && (
        <span>
          <i class="ics-swatch ics-hollow" /> known only within bounds
        </span>
      )}
    </div>
  );
}

export function Rows(props: Props) {
  const { view, chosen, items } = props;
  const { sections, axis } = view.state.rankings[view.drawn];
  const { lines, x } = layOut(view);
  const main = sections.filter(({ minor }) => !minor);
  const minor = sections.filter(({ minor }) => minor);
  const folded = minor.flatMap(({ rows }) => rows);
  const canFold = lines.length > UNFOLDED && main.length > 0 && folded.length > 0;
  const [isOpen, setOpen] = useState(false);
  const hidesChosen = folded.includes(chosen);
  useEffect(() => {
    if (hidesChosen) setOpen(true);
  }, [chosen, hidesChosen]);
  const section = ({ heading, rows }: Section) => (
    <Fragment key={heading}>
      {heading && <b class="ics-section">{heading}</b>}
      {rows.map((concept) => (
        <Row key={lines[concept].row.name} {...props} line={lines[concept]} x={x} concept={concept} />
      ))}
    </Fragment>
  );
  const sizes = hasPictures(items) ? `ics-pictured ${lines.length <= ROOMY ? "ics-roomy" : ""}` : "";
  return (
    <div class={`ics-rows ${sizes}`}>
      <Group label="Concepts" class="ics-list" choosing>
        <div class="ics-row ics-scale">
          <small class="ics-quiet">{axis}</small>
          <svg height={18} aria-hidden="true">
            <Axis x={x} above />
          </svg>
        </div>
        {main.map(section)}
        {canFold && (
          <button type="button" class="ics-fold" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
            {folded.length} more, not shown to matter
          </button>
        )}
        {(isOpen || !canFold) && minor.map(section)}
      </Group>
      <Key view={view} lines={lines} />
      {view.drawn === "ics" && <p class="ics-quiet ics-coverage">{(view.item ?? view.state).coverage}</p>}
    </div>
  );
}
