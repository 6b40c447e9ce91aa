import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { Select, Switch } from "../shared/controls";
import { ExportMenu } from "../shared/ExportMenu";
import { fixed, plural, signed, toggled, unpack } from "../shared/format";
import { Gallery, usePaging } from "../shared/Gallery";
import { useAnswer, useItems, useKeyed } from "../shared/hooks";
import { frozen } from "../shared/host";
import { Activity, Notes } from "../shared/Shell";
import { AfterEdit } from "./AfterEdit";
import { DetailPanel } from "./DetailPanel";
import { EditPanel } from "./EditPanel";
import { Example } from "./Example";
import { FindBar, Frame } from "./Found";
import type { ConceptHost } from "./host";
import { LayersPanel } from "./LayersPanel";
import { AddExample, type Draft, EMPTY, NewPanel } from "./NewPanel";
import { PhrasePanel } from "./PhrasePanel";
import type { Box, ConceptItem } from "./protocol";
import { type Drawn, Rows, RowsChart } from "./Rows";
import { Toolbar, useSettings } from "./Toolbar";

const PANELS = ["Concept detail", "Layers", "New concept", "New phrase", "New edit"] as const;

function isLonePicture(item?: ConceptItem): boolean {
  return !!item?.preview.image && !item.preview.slices && !item.preview.others;
}

/** The examples in the order chosen, and the controls that choose it. */
function useOrder(host: ConceptHost) {
  const state = host.state;
  const sorts = [
    { value: "probability", label: state.quantity.split(" ").at(-1) ?? "" },
    { value: "unusual", label: "how unusual" },
    ...state.rows.map(({ name }) => ({ value: `by ${name}`, label: name })),
  ];
  const [sort, setSort] = useState("");
  const [reversed, setReversed] = useState(false);
  const [wrong, setWrong] = useState(false);
  const which = sorts.findIndex(({ value }) => value === sort);
  const fetched = useAnswer(host, "order", which >= 0 && !state.orders[which] ? { of: which } : null);
  const packed = state.orders[which] ?? fetched.value;
  const order = useMemo(() => {
    const all = packed ? unpack(packed) : [...Array(state.count).keys()];
    const filters = [wrong && state.mistakes !== null ? unpack(state.mistakes) : null, state.held];
    const kept = filters.flatMap((indices) => (indices ? [new Set(indices)] : []));
    return (reversed ? all.reverse() : all).filter((index) => kept.every((set) => set.has(index)));
  }, [packed, reversed, wrong, state.count, state.mistakes, state.held]);
  const controls = (
    <>
      <Select
        label="Sort by"
        value={which < 0 ? "" : sort}
        options={[{ value: "", label: "position" }, ...sorts]}
        onChange={setSort}
      />
      <button type="button" aria-pressed={reversed} onClick={() => setReversed(!reversed)}>
        Reverse
      </button>
      {state.mistakes !== null && (
        <button type="button" aria-pressed={wrong} onClick={() => setWrong(!wrong)}>
          Mistakes only
        </button>
      )}
      {state.held && <span class="ics-quiet">This page holds {state.held.length} of them.</span>}
    </>
  );
  const caption = (item: ConceptItem) =>
    (which >= 2
      ? signed((state.leading === "effect" ? item.effects : item.scores)[which - 2].value)
      : fixed(item.value)) + (item.label !== null && item.label !== item.predicted ? " ✗" : "");
  return { order, key: `${sort} ${reversed} ${wrong}`, controls, caption };
}

/** Inside an audit it is `audited`: it opens on a concept, and has no control that would compute anything. */
export function ConceptApp({ host, audited }: { host: ConceptHost; audited?: { concept: string | null } }) {
  const state = host.state;
  const [settings, change] = useSettings(host);
  const [wanted, draw] = useKeyed<Drawn>(state.leading, state.leading);
  const [cover, setCover] = useState<number[] | null>(null);
  const [slice, setSlice] = useState<number | null>(null);
  const [chosen, choose] = useState(audited?.concept ?? null);
  const [panel, setPanel] = useState<(typeof PANELS)[number] | null>(null);
  const [draft, setDraft] = useState(EMPTY);
  const edit = (part: Partial<Draft>) => setDraft((old) => ({ ...old, ...part }));
  const sorting = useOrder(host);
  const paging = usePaging(sorting.order, sorting.key, host.example);
  const best = state.rows.flatMap((row) => row.found?.best ?? []);
  const [ticks, setTicks] = useState<string[]>([]);
  const ticked = ticks.filter((name) => state.rows.some((row) => row.found && row.name === name));
  const discovered = state.rows.some((row) => row.found);
  // With no ICS among discovered concepts, its settings and its panel would only puzzle a newcomer.
  const plain = discovered && state.rows.every((row) => row.ics.value === null);
  const panels = PANELS.slice(0, audited && 1).filter(
    (name) => !(name === "Layers" && plain) && (name !== "New phrase" || state.phrases),
  );
  const items = useItems(state, (of) => host.ask("page", { of }), [
    ...best,
    ...(state.partial ? [] : [...paging.visible, host.example ?? 0]),
  ]);
  const item = host.example === null || state.partial ? undefined : items.get(host.example);
  const drawn = plain ? "effect" : wanted;
  const place = state.rows.findIndex(({ name }) => name === chosen);
  const concept = place < 0 ? null : place;
  const making = panel === "New concept" && !frozen(host);
  const covering = panel === "New edit" && !!state.edits?.box && !frozen(host);
  const drawing =
    making && isLonePicture(item)
      ? { boxes: draft.boxes, add: (box: Box) => edit({ boxes: [...draft.boxes, box] }) }
      : covering
        ? { boxes: cover ? [{ example: item?.index ?? 0, edges: cover }] : [], add: (box: Box) => setCover(box.edges) }
        : undefined;
  const edited = concept ?? (drawn === "effect" ? state.rows.findIndex((row) => row.edit) : -1);
  const paired = !!item?.preview.image && state.rows.some((row) => row.edit);
  const view = { state, item, drawn };
  const pending =
    settings.target !== state.target || settings.layer !== state.layer || settings.baseline !== state.baseline;

  const framed = (row: ComponentChildren, index?: number) => (
    <Frame
      key={index === undefined ? "" : state.rows[index].name}
      host={host}
      concept={index}
      items={items}
      ticked={ticked}
      tick={(name) => setTicks(toggled(ticked, name))}
      choose={choose}
    >
      {row}
    </Frame>
  );
  const rows = (
    <Rows
      view={view}
      chosen={concept}
      choose={(index) => choose(index === null ? null : state.rows[index].name)}
      framed={discovered && !item ? framed : undefined}
    />
  );
  const findBar = <FindBar host={host} ticked={ticked} merged={() => setTicks([])} />;
  if (state.partial) {
    return (
      <>
        <p>
          Concepts in {plural(state.count, "example")} of {state.classes[state.target]}. Their checks are filling in.
        </p>
        {state.live && <Activity host={host} />}
        {rows}
      </>
    );
  }
  return (
    <>
      <Toolbar host={host} settings={settings} change={change} shown={audited ? "none" : plain ? "class" : "all"}>
        {item && discovered && (
          <button type="button" onClick={() => host.select(null)}>
            Back to all concepts
          </button>
        )}
        {!plain && (
          <Switch<Drawn>
            label="Score"
            value={drawn}
            options={[
              ["effect", "Effect", "How far the output falls without the concept"],
              ["ics", "ICS", "Integrated Conceptual Sensitivity: whether the output follows the concept's direction"],
              ["tcav", "TCAV", "The share of examples that more of the concept would raise"],
            ]}
            onChange={draw}
          />
        )}
        {!audited && <ExportMenu host={host} name="concepts" chart={() => <RowsChart view={view} />} />}
      </Toolbar>
      {discovered && !item && findBar}
      {!audited && <Activity host={host} />}
      <div class={`ics-main ${item ? (paired ? "ics-paired" : "") : "ics-alone"}`} aria-busy={pending}>
        {item && (
          <div class="ics-pair">
            <Example
              host={host}
              item={item}
              concept={concept ?? (state.rows[edited]?.found ? edited : null)}
              drawing={drawing}
              slice={slice}
              setSlice={setSlice}
            />
            {state.rows[edited]?.edit && <AfterEdit host={host} item={item} concept={edited} slice={slice} />}
          </div>
        )}
        {rows}
      </div>
      <Notes notes={drawn === "tcav" && state.tcavNote ? [state.tcavNote, ...state.notes] : state.notes} />
      <Gallery
        host={host}
        count={state.count}
        paging={paging}
        items={items}
        caption={sorting.caption}
        ticks={
          making
            ? { chosen: draft.examples, toggle: (index) => edit({ examples: toggled(draft.examples, index) }) }
            : undefined
        }
      >
        {sorting.controls}
        <AddExample host={host} />
      </Gallery>
      <div class="ics-tabs">
        {panels.map((name) => (
          <button
            key={name}
            type="button"
            aria-expanded={panel === name}
            onClick={() => setPanel(panel === name ? null : name)}
          >
            {name}
          </button>
        ))}
      </div>
      {panel === "Concept detail" && (
        <DetailPanel host={host} concept={concept ?? 0} renamed={audited ? undefined : choose} />
      )}
      {panel === "Layers" && !plain && (
        <LayersPanel
          host={host}
          open={(layer, name) => {
            choose(name);
            if (layer !== settings.layer) change({ layer });
          }}
        />
      )}
      {panel === "New edit" && (
        <EditPanel
          host={host}
          box={cover}
          added={(name) => {
            setCover(null);
            choose(name);
            draw("effect");
          }}
        />
      )}
      {panel === "New phrase" && (
        <PhrasePanel
          host={host}
          added={(name) => {
            choose(name);
            setPanel(null);
          }}
        />
      )}
      {panel === "New concept" && !discovered && findBar}
      {panel === "New concept" && (
        <NewPanel
          host={host}
          draft={draft}
          edit={edit}
          visible={paging.visible}
          pictures={isLonePicture(items.get(paging.visible[0]))}
          added={(name) => {
            setDraft(EMPTY);
            choose(name);
            setPanel(null);
          }}
        />
      )}
    </>
  );
}
