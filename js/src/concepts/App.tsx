import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Switch } from "../shared/controls";
import { ExportMenu } from "../shared/ExportMenu";
import { classWords, plural, toggled } from "../shared/format";
import { Gallery, usePaging } from "../shared/Gallery";
import { useItems, useKeyed, useRemembered } from "../shared/hooks";
import { act, frozen } from "../shared/host";
import { Activity, HowToRead, Notes } from "../shared/Shell";
import { AfterEdit } from "./AfterEdit";
import { AddExample, RemoveExample, Undo, useDrops } from "./changes";
import { DetailPanel } from "./DetailPanel";
import { EditPanel } from "./EditPanel";
import { Example } from "./Example";
import { FindBar, Frame } from "./Found";
import type { ConceptHost } from "./host";
import { LayersPanel } from "./LayersPanel";
import { type Draft, EMPTY, NewPanel } from "./NewPanel";
import { useOrder } from "./order";
import { PhrasePanel } from "./PhrasePanel";
import type { Box, ConceptItem } from "./protocol";
import { type Drawn, Rows, RowsChart } from "./Rows";
import { Toolbar, useSettings } from "./Toolbar";

const PANELS = ["Concept detail", "Layers", "New concept", "New phrase", "New edit"] as const;

function isLonePicture(item?: ConceptItem): boolean {
  return !!item?.preview.image && !item.preview.slices && !item.preview.others;
}

/** Inside an audit it has no control that would compute anything. */
export function ConceptApp({ host }: { host: ConceptHost }) {
  const state = host.state;
  const [settings, change] = useSettings(host);
  const [wanted, draw] = useKeyed<Drawn>(state.leading, state.leading);
  const [cover, setCover] = useState<number[] | null>(null);
  const [slice, setSlice] = useState<number | null>(null);
  const [chosen, choose] = useRemembered<string | null>(host, "concept", null);
  const [panel, setPanel] = useRemembered<(typeof PANELS)[number] | null>(host, "panel", null);
  const [draft, setDraft] = useState(EMPTY);
  const edit = (part: Partial<Draft>) => setDraft((old) => ({ ...old, ...part }));
  const drops = IN_AUDIT ? null : useDrops((files) => act(host, "examples", { files }));
  const sorting = useOrder(host);
  const paging = usePaging(sorting.order, sorting.key, host.example);
  const best = state.rows.flatMap((row) => row.found?.best ?? []);
  const [ticks, setTicks] = useState<string[]>([]);
  const ticked = ticks.filter((name) => state.rows.some((row) => row.found && row.name === name));
  const discovered = state.rows.some((row) => row.found);
  // With no ICS among discovered concepts, its settings and its panel would only puzzle a newcomer.
  const plain = !state.layer || (discovered && state.rows.every((row) => row.ics.value === null));
  const offered = { Layers: !plain, "New concept": !!state.layer, "New phrase": !!state.phrases };
  const panels = PANELS.slice(0, IN_AUDIT ? 1 : undefined).filter(
    (name) => offered[name as keyof typeof offered] ?? true,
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
  const findBar = !IN_AUDIT && <FindBar host={host} ticked={ticked} merged={() => setTicks([])} />;
  if (state.partial) {
    return (
      <>
        <p>
          Concepts in {plural(state.count, "example")} of {classWords(state.classes[state.target])}. Their checks are
          filling in.
        </p>
        {state.live && <Activity host={host} />}
        {rows}
      </>
    );
  }
  return (
    <>
      <Toolbar host={host} settings={settings} change={change} shown={plain ? "class" : "all"}>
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
        {!IN_AUDIT && <ExportMenu host={host} name="concepts" chart={() => <RowsChart view={view} />} />}
      </Toolbar>
      {discovered && !item && findBar}
      {!IN_AUDIT && <Activity host={host} />}
      {!IN_AUDIT && <Undo host={host} />}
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
        marked={state.rows[place]?.found?.columns}
        drop={state.accepts === "pictures" && !frozen(host) ? drops?.read : undefined}
        ticks={
          making
            ? { chosen: draft.examples, toggle: (index) => edit({ examples: toggled(draft.examples, index) }) }
            : undefined
        }
      >
        {sorting.controls}
        {!IN_AUDIT && drops && <AddExample host={host} drops={drops} />}
        {!IN_AUDIT && <RemoveExample host={host} />}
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
      {panel === "Concept detail" && <DetailPanel host={host} concept={concept ?? 0} renamed={choose} />}
      {!IN_AUDIT && panel === "Layers" && !plain && (
        <LayersPanel
          host={host}
          open={(layer, name) => {
            choose(name);
            if (layer !== settings.layer) change({ layer });
          }}
        />
      )}
      {!IN_AUDIT && panel === "New edit" && (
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
      {!IN_AUDIT && panel === "New phrase" && (
        <PhrasePanel
          host={host}
          added={(name) => {
            choose(name);
            setPanel(null);
          }}
        />
      )}
      {panel === "New concept" && !discovered && findBar}
      {!IN_AUDIT && panel === "New concept" && (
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
      <HowToRead entries={state.howToRead} />
    </>
  );
}
