import { useMemo, useRef, useState } from "preact/hooks";
import { Select } from "../shared/controls";
import { ExportMenu } from "../shared/ExportMenu";
import { cut, plural } from "../shared/format";
import { Gallery, usePaging } from "../shared/Gallery";
import { useAnswer, useItems } from "../shared/hooks";
import { act, frozen } from "../shared/host";
import { Activity, HowToRead, Notes } from "../shared/Shell";
import { Curve, CurveChart } from "./Curve";
import { Explanations } from "./Explanations";
import type { RevelHost } from "./host";
import { Overall } from "./Overall";
import { RadarChart, type RadarView } from "./Radar";
import { Scores } from "./Scores";
import { Toolbar } from "./Toolbar";

export function RevelApp({ host }: { host: RevelHost }) {
  const state = host.state;
  const { example } = host;
  const [choices, setChoices] = useState({ hidden: [] as string[], highlighted: 0, zoomed: false });
  const done = example !== null && state.done.includes(example);
  const sent = state.scenes[`${example}`];
  const fetched = useAnswer(host, "scene", done && !sent && !state.partial ? { of: example } : null);
  // The example before stays until the next arrives, so that the strip below does not jump.
  const before = useRef({ key: state.key, scene: state.scenes.all });
  const loading = done && !state.partial && !fetched.error && before.current.key === state.key;
  const scene = sent ?? fetched.value ?? (loading ? before.current.scene : state.scenes.all);
  before.current = { key: state.key, scene };
  const order = useMemo(() => (state.live ? [...Array(state.count).keys()] : state.done), [state]);
  const paging = usePaging(order, "", example);
  const items = useItems(state, (of) => host.ask("page", { of }), state.count > 1 ? paging.visible : []);

  const { methods } = scene;
  const { sweep } = state;
  const preferred = methods[choices.highlighted] && !choices.hidden.includes(methods[choices.highlighted].label);
  const firstShown = methods.findIndex(({ label }) => !choices.hidden.includes(label));
  const view: RadarView = {
    ...choices,
    metrics: state.metrics,
    methods,
    highlighted: preferred ? choices.highlighted : Math.max(0, firstShown),
  };
  const subject = scene.example ? "This example" : `Over ${plural(state.done.length, "example")}`;
  const caption = [
    `The REVEL metrics ${scene.example ? `for the example “${cut(scene.example.name, 40)}”` : `over ${plural(state.done.length, "example")}`}`,
    `With ${state.described}.`,
  ];
  const [repeated, repeats] = state.repeats;
  const finished = state.done.length - Number(repeated < repeats);
  const filled = [
    state.planned > 1 && `${finished} of ${state.planned} examples done`,
    repeated < repeats && `${repeated} of ${repeats} repeats`,
  ].filter(Boolean);
  // While the cell still runs, the kernel can answer nothing.
  const early = state.partial && !state.live;
  return (
    <>
      {!early && (
        <>
          {sweep ? (
            <div class="ics-bar ics-setting">
              <Select
                label="Setting"
                value={sweep.shown}
                options={sweep.settings}
                onChange={(name) => act(host, "show", { name })}
                why={host.link === "gone" ? frozen(host) : null}
              />
              <ExportMenu host={host} name="sweep" chart={() => <CurveChart sweep={sweep} view={view} />} />
            </div>
          ) : (
            <Toolbar host={host}>
              <ExportMenu host={host} name="revel" chart={() => <RadarChart view={view} lines={caption} />} />
            </Toolbar>
          )}
          <p class="ics-quiet ics-remarks">{state.remarks.join(" ")}</p>
          <Activity host={host} />
        </>
      )}
      {sweep && <Curve sweep={sweep} view={view} choose={(name) => act(host, "show", { name })} />}
      <p class="ics-advice">
        {state.partial ? (
          `Filling in: ${filled.join(", and the next has ")}.`
        ) : (
          <>
            {(state.count > 1 || sweep) && (
              <span class="ics-quiet">
                {subject}
                {sweep && `, with ${sweep.settings[Number(sweep.shown)].label}`}:{" "}
              </span>
            )}
            <b>{scene.verdict}</b> {scene.reasons}
          </>
        )}
      </p>
      <Scores scene={scene} view={view} edit={(part) => setChoices((old) => ({ ...old, ...part }))} />
      <Notes notes={state.notes} />
      {scene.example && <Explanations host={host} example={scene.example} methods={methods} hidden={choices.hidden} />}
      {example === null && !state.partial && state.count > 1 && (
        <Overall host={host} methods={methods} hidden={choices.hidden} />
      )}
      {example !== null && !scene.example && !state.partial && (
        <p class="ics-quiet">
          {done
            ? (fetched.error ?? "Loading this example…")
            : `This example has not been run with these settings. ${frozen(host) ?? "Press Run."}`}
        </p>
      )}
      {state.count > 1 && !early && <Gallery host={host} count={order.length} paging={paging} items={items} />}
      {!early && <HowToRead entries={state.howToRead} />}
    </>
  );
}
