import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Select } from "../shared/controls";
import { plural } from "../shared/format";
import { useAnswer } from "../shared/hooks";
import { act, frozen, type Host } from "../shared/host";
import type { RevelState, Settings } from "./types";

function splitName(split: string): string {
  return split
    .replace(/^Grid\((\d+)\)$/, "$1 × $1")
    .replace(/^Superpixels\((\d+)\)$/, "about $1 superpixels")
    .replace("()", "")
    .toLowerCase();
}

/** Changes wait for Run, so that their cost is seen first. */
export function Toolbar({ host, children }: { host: Host; children: ComponentChildren }) {
  const state = host.state as RevelState;
  const [edited, setEdited] = useState<Settings | null>(null);
  const settings = edited ?? state.settings;
  const edit = (part: Partial<Settings>) => setEdited({ ...settings, ...part });
  const editMethod = (index: number, part: object) =>
    edit({ methods: settings.methods.map((method, i) => (i === index ? { ...method, ...part } : method)) });
  const why = frozen(host);
  const { example } = host;
  const changed = JSON.stringify(settings) !== JSON.stringify(state.settings);
  const wanted =
    !why && (changed || (example === null ? state.done.length < state.count : !state.done.includes(example)));
  const estimate = useAnswer<string | null>(
    host,
    "estimate",
    wanted && !host.status.job ? { settings, example } : null,
  );
  const scope = example === null || state.count === 1 ? plural(state.count, "example") : "this example";
  return (
    <form
      class="ics-bar"
      noValidate
      onSubmit={(event) => {
        event.preventDefault();
        act(host, "run", { settings, example }).then(
          (done) => done && setEdited((now) => (now === settings ? null : now)),
        );
      }}
    >
      <Select
        label="Features"
        value={settings.features}
        options={state.splits.map((value) => ({ value, label: splitName(value) }))}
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
      <fieldset class="ics-methods" aria-label="Methods" disabled={!!why} title={why ?? undefined}>
        {settings.methods.map(({ label, on, sigma }, i) => (
          <span key={label} class="ics-field">
            <label class="ics-field">
              <input type="checkbox" checked={on} onChange={() => editMethod(i, { on: !on })} />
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
                  onInput={(event) => editMethod(i, { sigma: Number(event.currentTarget.value) })}
                />
              </label>
            )}
          </span>
        ))}
      </fieldset>
      {wanted && (
        <button type="submit" class="ics-primary" disabled={!!estimate.error}>
          Run {scope}
          {estimate.value && ` (about ${estimate.value})`}
        </button>
      )}
      {children}
      {estimate.error && (
        <span class="ics-error" role="alert">
          {estimate.error}
        </span>
      )}
    </form>
  );
}
