import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { ExportMenu } from "../shared/ExportMenu";
import { Group } from "../shared/Group";
import { useKeyed, useRemembered } from "../shared/hooks";
import { act, frozen } from "../shared/host";
import { Activity, HowToRead, Notes, Outdated } from "../shared/Shell";
import { Verdicts } from "./Decision";
import { Findings } from "./Findings";
import type { AuditHost, Place } from "./host";
import { Mistakes } from "./Mistakes";
import { Overview } from "./Overview";
import { Illustrated } from "./Pictures";
import type { TextTable } from "./protocol";
import { SheetView } from "./SheetView";

function Table({ table: { caption, head, rows, concepts } }: { table: TextTable }) {
  return (
    <div class="ics-listing">
      <p>{caption}</p>
      {rows.length > 0 && (
        <table>
          <thead>
            <tr>
              {head.map((text, i) => (
                <th key={i} scope="col">
                  {text}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((row, place) => (
              <tr key={place}>
                {row.map((text, i) => (
                  <td key={i}>
                    <Illustrated text={text} sample={head[i] === "Group" ? concepts[place] : null} />
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </div>
  );
}

function Sentences({ sentences }: { sentences: string[] }) {
  return (
    <ul class="ics-sentences">
      {sentences.map((sentence) => (
        <li key={sentence}>{sentence}</li>
      ))}
    </ul>
  );
}

/** The class that is open, if one is. In an exported page, the browser's Back button returns to the report. */
function usePlace(host: AuditHost): [Place | null, (to: Place) => void, () => void] {
  const [place, setPlace] = useKeyed<Place | null>(host.state.key, null);
  const opener = useRef<HTMLElement | null>(null);
  const isPage = host.link === "offline";
  useLayoutEffect(() => {
    if (!place) opener.current?.focus();
  }, [place]);
  useLayoutEffect(() => {
    const listening = new AbortController();
    if (isPage) addEventListener("popstate", (event) => setPlace(event.state), listening);
    return () => listening.abort();
  }, []);
  function open(to: Place) {
    opener.current = document.activeElement as HTMLElement | null;
    if (isPage) history.pushState(to, "");
    setPlace(to);
  }
  return [place, open, () => (isPage ? history.back() : setPlace(null))];
}

/** A notebook shows one section at a time. An exported page is a report, with all of them in order. */
export function AuditApp({ host }: { host: AuditHost }) {
  const state = host.state;
  const [tab, setTab] = useRemembered(host, "tab", "Findings");
  const [place, opening, back] = usePlace(host);
  const root = useRef<HTMLDivElement>(null);
  const report = host.link === "offline";
  const open = state.partial ? undefined : opening;
  const goTo = (name: string) => root.current?.querySelector<HTMLElement>(`section[aria-label="${name}"] h2`)?.focus();
  const sections: [string, () => ComponentChildren][] = [
    ["Findings", () => <Findings state={state} open={open} explains={!frozen(host)} />],
    ["What changed", () => state.changes.map((table) => <Table key={table.caption} table={table} />)],
    ["Overview", () => <Overview state={state} open={open} />],
    [
      "Mistakes",
      () => (
        <>
          {state.models.map((name, model) => (
            <Mistakes key={name} host={host} model={model} open={open} />
          ))}
          <Table table={state.groups} />
        </>
      ),
    ],
    [
      "Groups",
      () => (
        <>
          <Sentences sentences={state.gaps} />
          {state.byGroup.map((table) => (
            <Table key={table.caption} table={table} />
          ))}
        </>
      ),
    ],
    ["Not tested", () => <Sentences sentences={state.notTested} />],
  ];
  const sizes: Record<string, number> = { "What changed": state.changes.length, Groups: state.byGroup.length };
  const offered = sections.filter(([name]) => sizes[name] !== 0);
  return (
    <>
      {place && <SheetView host={host} place={place} back={back} />}
      <div ref={root} class="ics-audit" hidden={!!place}>
        <div class="ics-bar">
          <p class="ics-subject">
            <b>
              {state.title}
              {state.partial && ", so far"}.
            </b>{" "}
            <span class="ics-quiet">{state.provenance}</span>
          </p>
          {!state.partial && <ExportMenu host={host} name="audit" />}
        </div>
        <Verdicts verdicts={state.verdicts} />
        {state.alerts.length > 0 && <p>{state.alerts.join(" ")}</p>}
        {state.partial && !state.live && (
          <p class="ics-quiet">More classes are being audited. To stop and keep these, interrupt the kernel.</p>
        )}
        {(!report || host.status.outdated) && !place && <Activity host={host} />}
        {!state.complete && !state.partial && (
          <Outdated why={state.notTested[0]}>
            {!frozen(host) && (
              <button type="button" disabled={!!host.status.job} onClick={() => act(host, "refresh", {})}>
                Continue
              </button>
            )}
          </Outdated>
        )}
        <Group label="Sections" class="ics-tabs">
          {offered.map(([name]) => (
            <button
              key={name}
              type="button"
              aria-expanded={report ? undefined : tab === name}
              onClick={() => (report ? goTo(name) : setTab(name))}
            >
              {name}
            </button>
          ))}
        </Group>
        {offered.map(
          ([name, content]) =>
            (report || tab === name) && (
              <section key={name} aria-label={name}>
                {report && <h2 tabIndex={-1}>{name}</h2>}
                {content()}
              </section>
            ),
        )}
        <Notes notes={state.notes} />
        <HowToRead entries={state.howToRead} open={report} />
        <p class="ics-quiet">{state.method}</p>
      </div>
    </>
  );
}
