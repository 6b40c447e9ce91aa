import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Select } from "../shared/controls";
import { plural } from "../shared/format";
import { useAnswer } from "../shared/hooks";
import { act, frozen } from "../shared/host";
import { Outdated } from "../shared/Shell";
import type { RevelHost } from "./host";
import type { Settings } from "./protocol";

const same = (one: Settings | null, other: Settings) => JSON.stringify(one) === JSON.stringify(other);

/** One click from a large model's few features to more, in the background. It is left out if that cannot be run. */
function Finer({ host }: { host: RevelHost }) {
  const { state, example } = host;
  const split = state.splits.find(({ value }) => value === state.finer);
  const settings = { ...state.settings, features: split?.value ?? "", evaluations: null };
  const estimate = useAnswer(host, "estimate", split && !host.status.job ? { settings, example } : null);
  if (!split || !estimate.value || host.status.job) return null;
  return (
    <button type="button" onClick={() => act(host, "run", { settings, example })}>
      Refine: {split.label} (about {estimate.value})
    </button>
  );
}

/** Changes wait for Run, so that their cost is seen first. */
export function Toolbar({ host, children }: { host: RevelHost; children: ComponentChildren }) {
  const state = host.state;
  const [edited, setEdited] = useState<Settings | null>(null);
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
  const editMethod = (index: number, part: object) =>
    edit({ methods: settings.methods.map((method, i) => (i === index ? { ...method, ...part } : method)) });
  const why = frozen(host);
  const { example } = host;
  const changed = !same(settings, state.settings);
  const wanted =
    !why && (changed || (example === null ? state.done.length < state.count : !state.done.includes(example)));
  const estimate = useAnswer(host, "estimate", wanted && !host.status.job ? { settings, example } : null);
  const scope = example === null || state.count === 1 ? plural(state.count, "example") : "this example";
  return (
    <>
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
                    key={generation}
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
        {!why && !wanted && !state.partial && <Finer host={host} />}
        {children}
        {estimate.error && (
          <span class="ics-error" role="alert">
            {estimate.error}
          </span>
        )}
      </form>
      {changed && (
        <Outdated why={`These settings have not been run. The results below are for ${state.described}.`}>
          <button type="button" onClick={revert}>
            Revert
          </button>
        </Outdated>
      )}
      {!why && !state.partial && state.earlier.length > 0 && (
        <div class="ics-bar ics-quiet ics-earlier">
          Earlier results are kept:
          {state.earlier.map(({ name, label }) => (
            <button
              key={name}
              type="button"
              disabled={!!host.status.job}
              onClick={() => act(host, "show", { name }).then(revert)}
            >
              Show {label}
            </button>
          ))}
        </div>
      )}
    </>
  );
}
