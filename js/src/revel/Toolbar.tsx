import type { ComponentChildren } from "preact";
import { type Dispatch, type StateUpdater, useState } from "preact/hooks";
import { Select } from "../shared/controls";
import { plural } from "../shared/format";
import { Group } from "../shared/Group";
import { useAnswer } from "../shared/hooks";
import { act, frozen } from "../shared/host";
import { Outdated } from "../shared/Shell";
import type { RevelHost } from "./host";
import type { Settings } from "./protocol";

const same = (one: Settings | null, other: Settings) => JSON.stringify(one) === JSON.stringify(other);

/** Whether the settings have been edited, or what is selected has not been run. */
export function isRunWanted(host: RevelHost, edited: Settings | null): boolean {
  const { state, example } = host;
  const lacking = example === null ? state.done.length < state.count : !state.done.includes(example);
  return !frozen(host) && (lacking || !same(edited ?? state.settings, state.settings));
}

interface FieldsProps {
  host: RevelHost;
  settings: Settings;
  edit(part: Partial<Settings>): void;
}

function Fields({ host, settings, edit }: FieldsProps) {
  const { state } = host;
  const why = frozen(host);
  const editMethod = (index: number, part: object) =>
    edit({ methods: settings.methods.map((method, i) => (i === index ? { ...method, ...part } : method)) });
  return (
    <>
      <Select
        label="Features"
        value={settings.features}
        options={state.splits}
        onChange={(features) => edit({ features })}
        why={why}
      />
      <label
        class="ics-field"
        title={why ?? "How many masked copies a method may show the model. Leave empty for the default."}
      >
        <span>Evaluations</span>
        <input
          type="number"
          min={2}
          value={settings.evaluations ?? ""}
          placeholder={settings.features === state.settings.features ? `${state.budget}` : "auto"}
          disabled={!!why}
          onInput={({ currentTarget: { value } }) => edit({ evaluations: value ? Number(value) : null })}
        />
      </label>
      <Group label="Methods">
        {settings.methods.map(({ label, on, sigma }, i) => (
          <span key={label} class="ics-field" title={why ?? undefined}>
            <label class="ics-field">
              <input type="checkbox" disabled={!!why} checked={on} onChange={() => editMethod(i, { on: !on })} />
              {sigma === null ? label : label.replace(/^RevelLime\(.*\)$/, "RevelLime")}
            </label>
            {sigma !== null && on && (
              <label class="ics-field" title="How many features a neighbour lacks, on average">
                σ
                <input
                  type="number"
                  aria-label="Sigma"
                  min={0}
                  step="any"
                  defaultValue={sigma}
                  disabled={!!why}
                  onInput={(event) => editMethod(i, { sigma: Number(event.currentTarget.value) })}
                />
              </label>
            )}
          </span>
        ))}
      </Group>
    </>
  );
}

function Earlier({ host, onShown }: { host: RevelHost; onShown(): void }) {
  const { partial, earlier } = host.state;
  if (frozen(host) || partial || !earlier.length) return null;
  return (
    <Group label="Earlier results" class="ics-bar ics-quiet ics-earlier">
      Earlier results are kept:
      {earlier.map(({ name, label }) => (
        <button
          key={name}
          type="button"
          disabled={!!host.status.job}
          onClick={() => act(host, "show", { name }).then(onShown)}
        >
          Show {label}
        </button>
      ))}
    </Group>
  );
}

interface Props {
  host: RevelHost;
  /** The settings as they stand in the fields, if those have been touched. */
  editing: [Settings | null, Dispatch<StateUpdater<Settings | null>>];
  exports: ComponentChildren;
  children: ComponentChildren;
}

/** The top bar, and the settings that open under it. Changes wait for Run, so that their cost is seen first. */
export function Toolbar({ host, editing: [edited, setEdited], exports, children }: Props) {
  const state = host.state;
  const [open, setOpen] = useState(false);
  const settings = edited ?? state.settings;
  const [generation, setGeneration] = useState(0); // a new one resets the fields that keep what was typed
  function revert() {
    setEdited(null);
    setGeneration(generation + 1);
  }
  function edit(part: Partial<Settings>) {
    const next = { ...settings, ...part };
    setEdited(same(next, state.settings) && !host.status.job ? null : next);
    const kept = !host.status.job && state.earlier.find((one) => same(one.settings, next));
    if (kept) act(host, "show", { name: kept.name }).then(() => setEdited((now) => (now === next ? null : now)));
  }
  const { example } = host;
  const changed = !same(settings, state.settings);
  const wanted = isRunWanted(host, edited);
  const estimate = useAnswer(host, "estimate", wanted && !host.status.job ? { settings, example } : null);
  const scope = example === null || state.count === 1 ? plural(state.count, "example") : "this example";
  function run(event: Event) {
    event.preventDefault();
    act(host, "run", { settings, example }).then((done) => done && setEdited((now) => (now === settings ? null : now)));
  }
  const runButton = wanted && (
    <button type="submit" class="ics-primary" disabled={!!estimate.error}>
      Run {scope}
      {estimate.value && ` (about ${estimate.value})`}
    </button>
  );
  return (
    <form class="ics-stack" noValidate onSubmit={run}>
      <div class="ics-bar">
        {children}
        {!open && runButton}
        <button
          type="button"
          class="ics-opens-settings"
          aria-expanded={open}
          title={state.described}
          onClick={() => setOpen(!open)}
        >
          Settings
        </button>
        {exports}
      </div>
      {open && (
        <div class="ics-stack ics-settings">
          {!state.sweep && (
            <div class="ics-bar">
              <Fields key={generation} host={host} settings={settings} edit={edit} />
              {runButton}
            </div>
          )}
          <p class="ics-quiet ics-remarks">{state.remarks.join(" ")}</p>
          <Earlier host={host} onShown={revert} />
        </div>
      )}
      {estimate.error && (
        <span class="ics-error" role="alert">
          {estimate.error}
        </span>
      )}
      {changed && (
        <Outdated why={`These settings have not been run. The results below are for ${state.described}.`}>
          <button type="button" onClick={revert}>
            Revert
          </button>
        </Outdated>
      )}
    </form>
  );
}
