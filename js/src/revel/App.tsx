import { useMemo, useRef, useState } from "preact/hooks";
import { ClassSelect, Select, Switch } from "../shared/controls";
import { ExportMenu } from "../shared/ExportMenu";
import { cut, plural } from "../shared/format";
import { Gallery, usePaging } from "../shared/Gallery";
import { Group } from "../shared/Group";
import { useAnswer, useItems, useKeyed, useRemembered } from "../shared/hooks";
import { act, frozen } from "../shared/host";
import type { Explained as Example } from "../shared/protocol";
import { Activity, HowToRead, Notes } from "../shared/Shell";
import { Advice, FIRST_CHOICES, radarView } from "./Advice";
import { Curve, CurveChart } from "./Curve";
import { Explained, type Mode } from "./Explained";
import type { RevelHost } from "./host";
import { More } from "./More";
import { onShow } from "./methods";
import { Overall } from "./Overall";
import type { RevelState, Settings } from "./protocol";
import { RadarChart } from "./Radar";
import { Scores } from "./Scores";
import { isRunWanted, Toolbar } from "./Toolbar";
import { WhatIf } from "./WhatIf";

const MODES: [Mode, string, string?][] = [
  ["heat", "Heat maps"],
  ["importance", "REVEL importance", "The paper's measure, on which the metrics are computed"],
  ["prescriptions", "To change the class"],
];

/** The selected example, or why it is not there. The one before stays while it loads, so that nothing jumps. */
function useExample(host: RevelHost): { example?: Example; absence?: string } {
  const { state, example: index } = host;
  const done = index !== null && state.done.includes(index);
  const sent = state.explained?.index === index ? state.explained : undefined;
  const fetched = useAnswer(host, "scene", done && !sent && !state.partial ? { of: index } : null);
  const before = useRef<{ key: string; example?: Example }>({ key: state.key });
  const loading = done && !state.partial && !fetched.error && before.current.key === state.key;
  const example = sent ?? fetched.value ?? (loading ? before.current.example : undefined);
  before.current = { key: state.key, example };
  if (example || index === null || state.partial) return { example };
  if (done) return { absence: fetched.error ?? "Loading this example…" };
  return { absence: `This example has not been run with these settings. ${frozen(host) ?? "Press Run."}` };
}

/** The example with the maps of the chosen class. Those of the class before stay until they arrive. */
function useClass(host: RevelHost, example?: Example) {
  const own = example?.likely[0] ?? 0;
  const [wanted, setTarget] = useKeyed(example?.index, own);
  const target = host.state.partial ? own : wanted;
  const other = useAnswer(host, "heat", example && target !== own ? { of: `${example.index}:${target}` } : null);
  const before = useRef({ example, maps: example?.maps });
  const kept = target !== own && before.current.example === example ? before.current.maps : undefined;
  const maps = other.value ?? kept ?? example?.maps;
  before.current = { example, maps };
  return { target, setTarget, value: example && maps && { ...example, maps }, error: other.error };
}

function progressOf({ partial, repeats: [repeated, repeats], done, planned }: RevelState): string | undefined {
  if (!partial) return undefined;
  const filled = [
    planned > 1 && `${done.length - Number(repeated < repeats)} of ${planned} examples done`,
    repeated < repeats && `${repeated} of ${repeats} repeats`,
  ];
  return `Filling in: ${filled.filter(Boolean).join(", and the next has ")}.`;
}

function Examples({ host }: { host: RevelHost }) {
  const { state } = host;
  const order = useMemo(() => (state.live ? [...Array(state.count).keys()] : state.done), [state]);
  const paging = usePaging(order, "", host.example);
  const items = useItems(state, (of) => host.ask("page", { of }), paging.visible);
  return <Gallery host={host} count={order.length} paging={paging} items={items} />;
}

export function RevelApp({ host }: { host: RevelHost }) {
  const { state } = host;
  const { sweep } = state;
  const [choices, choose] = useState(FIRST_CHOICES);
  const [mode, setMode] = useRemembered<Mode>(host, "show", "heat");
  const [panel, setPanel] = useRemembered<string | null>(host, "panel", null);
  const editing = useState<Settings | null>(null);
  const { example, absence } = useExample(host);
  const { target, setTarget, value, error } = useClass(host, example);
  const advice = example?.advice ?? state.advice;
  const view = radarView(advice, choices);
  const shown = onShow(advice.methods, choices.hidden);
  const progress = progressOf(state);
  const all = plural(state.done.length, "example");
  const caption = [
    `The REVEL metrics ${example ? `for the example “${cut(example.name, 40)}”` : `over ${all}`}`,
    `With ${state.described}.`,
  ];
  const show = (name: string) => act(host, "show", { name });
  const exports = sweep ? (
    <ExportMenu host={host} name="sweep" chart={() => <CurveChart sweep={sweep} view={view} />} />
  ) : (
    <ExportMenu host={host} name="revel" chart={() => <RadarChart view={view} lines={caption} />} />
  );
  // While the cell still runs, the kernel can answer nothing.
  const early = state.partial && !state.live;
  return (
    <>
      {sweep && <Curve sweep={sweep} view={view} choose={show} />}
      {!early && (
        <>
          <Toolbar host={host} editing={editing} exports={exports}>
            {sweep && (
              <span class="ics-setting">
                <Select
                  label="Setting"
                  value={sweep.shown}
                  options={sweep.settings}
                  onChange={show}
                  why={host.link === "gone" ? frozen(host) : null}
                />
              </span>
            )}
            {example && (
              <>
                <ClassSelect
                  classes={state.classes}
                  likely={example.likely}
                  value={target}
                  revision={`${state.key} ${example.index} ${host.link}`}
                  allowed={(index) => !state.partial && host.can("heat", { of: `${example.index}:${index}` })}
                  onChange={setTarget}
                  why={mode === "prescriptions" ? "A prescription is for the model's own class." : null}
                />
                <Group label="Kind of map">
                  <Switch<Mode> label="Show" value={mode} options={MODES} onChange={setMode} />
                </Group>
              </>
            )}
          </Toolbar>
          <Activity host={host} />
        </>
      )}
      {error && (
        <p class="ics-error" role="alert">
          {error}
        </p>
      )}
      {value && <Explained value={value} mode={mode} choosing={[choices, choose]} progress={progress} />}
      {absence && <p class="ics-not-run">{absence}</p>}
      {!value && !absence && (
        <div class="ics-explained">
          <div class="ics-explained-sides">
            <div>{!state.partial && state.count > 1 && <Overall host={host} shown={shown} />}</div>
            <Advice advice={advice} choices={choices} choose={choose} progress={progress} subject={`Over ${all}`} />
          </div>
        </div>
      )}
      <Notes notes={state.notes} />
      {!early && !absence && (
        <More
          host={host}
          panels={example ? ["What if", "Scores"] : ["Scores"]}
          pending={isRunWanted(host, editing[0])}
          open={panel}
          setOpen={setPanel}
        />
      )}
      {panel === "What if" && value && <WhatIf host={host} example={value} target={target} shown={shown} />}
      {panel === "Scores" && !absence && <Scores advice={advice} highlighted={view.highlighted} />}
      {state.count > 1 && !early && <Examples host={host} />}
      {!early && <HowToRead entries={state.howToRead} />}
    </>
  );
}
