import { useEffect, useRef, useState } from "preact/hooks";
import { Switch } from "../shared/controls";
import { ExportMenu } from "../shared/ExportMenu";
import { unpack } from "../shared/format";
import { Gallery, usePaging } from "../shared/Gallery";
import { Group } from "../shared/Group";
import { useAnswer, useItems, useKeyed, useRemembered } from "../shared/hooks";
import { act, frozen } from "../shared/host";
import { Activity, HowToRead, Notes } from "../shared/Shell";
import { useAdding } from "./Adding";
import { Chosen } from "./Chosen";
import { Controls } from "./Controls";
import { AddExample, RemoveExample, Undo, useDrops } from "./changes";
import { DetailPanel } from "./DetailPanel";
import { FoundButtons } from "./FindPanel";
import type { ConceptHost } from "./host";
import { LayersPanel } from "./LayersPanel";
import type { Drawn } from "./lines";
import { canMeasure, useOrder } from "./order";
import type { ConceptItem } from "./protocol";
import { RegionThumb } from "./Region";
import { Rows } from "./Rows";
import { RowsChart } from "./RowsChart";
import { Toolbar, useSettings } from "./Toolbar";
import { Why, WhyButton } from "./Why";

const SCORES: [Drawn, string, string][] = [
  ["effect", "Effect", "How much the concept adds to the output"],
  ["ics", "ICS", "Integrated Conceptual Sensitivity: whether the output follows the concept's direction"],
  ["tcav", "TCAV", "The share of examples that more of the concept would raise"],
];

/** The name of the chosen concept. It follows one that has just been added, renamed, merged or brought back. */
function useChosen(host: ConceptHost) {
  const [chosen, choose] = useRemembered<string | null>(host, "concept", null);
  const names = host.state.rows.map(({ name }) => name);
  const before = useRef(names);
  const added = host.state.partial ? [] : names.filter((name) => !before.current.includes(name));
  useEffect(() => {
    if (added.length === 1) choose(added[0]);
    before.current = names;
  }, [host.state.key]);
  return [added.length === 1 ? added[0] : chosen, choose] as const;
}

/** The chosen row, or else the first. If the view was `opened` on an example, that is the first with a number for it. */
function leadingRow(host: ConceptHost, drawn: Drawn, opened: number | null, chosen: number): number {
  const { rankings, rows, orders } = host.state;
  const ranked = rankings[drawn].sections.flatMap((section) => section.rows);
  if (chosen >= 0 || opened === null) return chosen < 0 ? ranked[0] : chosen;
  const hasNumber = (concept: number) =>
    unpack(orders[`${drawn}/${concept}`] ?? "").includes(opened) ||
    (rows[concept].measurable && canMeasure(host, opened));
  return ranked.find(hasNumber) ?? ranked[0];
}

/** The selected example, with the effects that the tests left out once they have been measured. */
function useMeasured(host: ConceptHost, item?: ConceptItem): [ConceptItem | undefined, string | undefined] {
  const { rows } = host.state;
  const lacks = item?.effects.some(({ value }, concept) => value === null && rows[concept].measurable);
  const isAsked = !!item && !!lacks && canMeasure(host, item.index);
  const { value: effects, error } = useAnswer(host, "local", isAsked ? { of: item.index } : null);
  if (item && effects) return [{ ...item, effects }, undefined];
  return [item, isAsked ? (error ?? "Measuring…") : undefined];
}

/** Inside an audit it has no control that would change anything. */
export function ConceptApp({ host }: { host: ConceptHost }) {
  const state = host.state;
  const [settings, change] = useSettings(host);
  const [wanted, draw] = useRemembered<Drawn | null>(host, "score", null);
  const [panel, setPanel] = useRemembered<string | null>(host, "panel", null);
  const [chosen, choose] = useChosen(host);
  const drops = IN_AUDIT ? null : useDrops((files) => act(host, "examples", { files }));
  // Where no concept has an ICS, its settings and its panel would only puzzle a newcomer.
  const expectsNoIcs = IN_AUDIT || state.rows.some((row) => row.found) || state.rows.every((row) => row.edit);
  const plain = !state.layer || (expectsNoIcs && state.rows.every((row) => row.ics.value === null));
  const drawn = plain || state.partial ? "effect" : (wanted ?? state.leading);
  const ranking = state.rankings[drawn];
  const place = state.rows.findIndex(({ name }) => name === chosen);
  const [opened] = useState(() => (IN_AUDIT ? host.example : null));
  const concept = leadingRow(host, drawn, opened, place);
  const row = state.rows[concept];
  const sorting = useOrder(host, drawn, concept);
  const paging = usePaging(sorting.order, sorting.key, host.example);
  const large = host.example ?? row.best[0] ?? sorting.order[0];
  const outlines = state.rows.flatMap(({ found, best }) => (found ? best : []));
  const items = useItems(
    state,
    (of) => host.ask("page", { of }),
    state.partial ? [] : [large, ...outlines, ...paging.visible],
  );
  const [item, waiting] = useMeasured(
    host,
    host.example === null || state.partial ? undefined : items.get(host.example),
  );
  const shown = item ?? items.get(large);
  const adding = IN_AUDIT ? null : useAdding(host, shown, paging.visible, () => draw("effect"));
  const view = { state, item, drawn };
  const [explained, setExplained] = useKeyed(state.key, IN_AUDIT ? (host.memory.why as number | null) : null);
  const explaining = !!item && item.index === explained;
  function explain(example: number) {
    host.select(example);
    setExplained(example);
  }
  useEffect(() => {
    if (host.example !== explained) setExplained(null);
  }, [host.example]);

  const rows = (
    <Rows
      host={host}
      view={view}
      items={items}
      chosen={state.partial ? -1 : concept}
      choose={(index, example) => {
        if (state.partial) return;
        choose(state.rows[index].name);
        if (example !== undefined) host.select(example);
      }}
    />
  );
  if (state.partial) {
    return (
      <>
        <p class="ics-answer-line">{ranking.answer}</p>
        {state.live && <Activity host={host} />}
        {rows}
      </>
    );
  }
  const pending =
    settings.target !== state.target || settings.layer !== state.layer || settings.baseline !== state.baseline;
  const outlined = (example: ConceptItem) => {
    const region = example.regions[concept];
    return region && !example.preview.row && <RegionThumb item={example} region={region} columns={[]} />;
  };
  return (
    <>
      <Toolbar host={host} settings={settings} change={change} shown={plain ? "class" : "all"}>
        {!plain && <Switch label="Score" value={drawn} options={SCORES} onChange={draw} />}
        {!IN_AUDIT && (
          <Group label="Add and export" class="ics-bar ics-last">
            {adding?.button}
            <ExportMenu host={host} name="concepts" chart={() => <RowsChart view={view} />} />
          </Group>
        )}
      </Toolbar>
      {adding?.panel}
      {!explaining && !(IN_AUDIT && host.link === "offline") && <Activity host={host} />}
      {!IN_AUDIT && <Undo host={host} />}
      {explaining && <Why key={item.index} host={host} item={item} close={() => setExplained(null)} />}
      <p class="ics-answer-line">{ranking.answer}</p>
      <div class="ics-main" aria-busy={pending}>
        {rows}
        <Chosen
          host={host}
          view={view}
          concept={concept}
          shown={shown}
          asked={place >= 0 || !!item}
          waiting={waiting}
          drawing={adding?.drawing}
          why={shown && <WhyButton host={host} item={shown} open={() => explain(shown.index)} />}
        >
          {!IN_AUDIT && <Controls host={host} concept={concept} items={items} />}
        </Chosen>
      </div>
      <Gallery
        host={host}
        count={state.count}
        paging={paging}
        items={items}
        caption={sorting.caption}
        tile={outlined}
        marked={row.columns}
        drop={state.accepts === "pictures" && !frozen(host) ? drops?.read : undefined}
        ticks={adding?.ticks}
      >
        {sorting.controls}
        {!IN_AUDIT && drops && <AddExample host={host} drops={drops} />}
        {!IN_AUDIT && <RemoveExample host={host} />}
      </Gallery>
      <Group label="More" class="ics-tabs">
        {["Concept detail", ...(plain || IN_AUDIT ? [] : ["Layers"])].map((name) => (
          <button
            key={name}
            type="button"
            aria-expanded={panel === name}
            onClick={() => setPanel(panel === name ? null : name)}
          >
            {name}
          </button>
        ))}
        {!IN_AUDIT && <FoundButtons host={host} />}
      </Group>
      {panel === "Concept detail" && <DetailPanel host={host} concept={concept} />}
      {!IN_AUDIT && panel === "Layers" && !plain && (
        <LayersPanel
          host={host}
          open={(layer, name) => {
            choose(name);
            draw("ics");
            if (layer !== settings.layer) change({ layer });
          }}
        />
      )}
      <Notes notes={drawn === "tcav" && state.tcavNote ? [state.tcavNote, ...state.notes] : state.notes} />
      <HowToRead entries={state.howToRead} />
    </>
  );
}
