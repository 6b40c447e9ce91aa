import { useState } from "preact/hooks";
import { ClassSelect, SignKey, Switch } from "../shared/controls";
import { classWords, fixed, plural, toggled } from "../shared/format";
import { useAnswer, useKeyed, useRemembered } from "../shared/hooks";
import { frozen } from "../shared/host";
import { Features } from "./Features";
import type { RevelHost } from "./host";
import type { ClassMaps, Explained, MethodScores } from "./protocol";

interface Props {
  host: RevelHost;
  example: Explained;
  methods: MethodScores[];
  hidden: string[];
}

type View = Pick<Parameters<typeof Features>[0], "inputs" | "names" | "slice" | "setSlice">;

type Mode = "heat" | "importance" | "prescriptions";

const MEANINGS = {
  heat: "A feature's number, beside it or under the pointer, is the log-odds that the class loses, by that method, when the feature alone is switched off.",
  importance:
    "The REVEL paper's importance, as a share of each map's largest. With several classes a feature can raise a logit and still lower the probability.",
};

const AS_FITTED =
  "The methods aim at “as fitted”, which comes from the model's logits: their mean over any background, with a probability of 0 read as a small one.";

function Agreement({ pairs, live }: { pairs: ClassMaps["agreement"]; live: boolean }) {
  if (!pairs.length) return null;
  return (
    <ul class="ics-agreement" aria-label="Agreement between the methods">
      {pairs.map(({ sentence, opposed }) => (
        <li key={sentence} class={opposed.length ? "ics-contradiction" : ""}>
          {sentence}
        </li>
      ))}
      {pairs.some(({ opposed }) => opposed.length) && (
        <li class="ics-quiet">
          Dashes mark those features. {live && "Switch one off in What if to see what the model itself does."}
        </li>
      )}
    </ul>
  );
}

function WhatIf({ host, example, methods, hidden, target, view }: Props & { target: number; view: View }) {
  const state = host.state;
  const [off, setOff] = useKeyed<number[]>(`${state.key} ${example.index}`, []);
  const why = frozen(host) ?? (state.partial ? "Available when the run is over." : null);
  const { value: lines, error } = useAnswer(
    host,
    "whatif",
    why || !off.length ? null : { example: example.index, off, target },
  );
  const shown = [...methods.keys()].filter((i) => !hidden.includes(methods[i].label));
  const fitted = !!lines && lines[0].fitted !== null;
  return (
    <>
      <figure class="ics-panel">
        <b>What if</b>
        <Features
          {...view}
          label="Features to switch off"
          off={off}
          toggle={why ? undefined : (feature) => setOff(toggled(off, feature))}
        />
        <figcaption class="ics-quiet">
          {off.length ? (
            <button type="button" onClick={() => setOff([])}>
              Restore {plural(off.length, "feature")}
            </button>
          ) : (
            (why ?? "Click features to switch them off.")
          )}
        </figcaption>
      </figure>
      {off.length > 0 && (
        <div class="ics-whatif ics-scroll" aria-live="polite">
          {lines ? (
            <table class="ics-numbers">
              <thead>
                <tr>
                  <th scope="col">Probability of</th>
                  <th scope="col">the model</th>
                  {fitted && <th scope="col">as fitted</th>}
                  {shown.map((i) => (
                    <th key={i} scope="col">
                      {methods[i].label}
                    </th>
                  ))}
                </tr>
              </thead>
              <tbody>
                {lines.map((line) => (
                  <tr key={line.target}>
                    <th scope="row" title={state.classes[line.target]}>
                      {classWords(state.classes[line.target])}
                    </th>
                    <td>
                      <b>{fixed(line.model, 3)}</b>
                    </td>
                    {line.fitted !== null && <td class="ics-quiet">{fixed(line.fitted, 3)}</td>}
                    {shown.map((i) => (
                      <td key={i}>{fixed(line.methods[i], 3)}</td>
                    ))}
                  </tr>
                ))}
              </tbody>
              <tfoot class="ics-quiet">
                <tr title="With nothing switched off">
                  <th scope="row">{classWords(state.classes[target])} before</th>
                  <td>{fixed(lines[0].before[0], 3)}</td>
                  {fitted && <td />}
                  {shown.map((i) => (
                    <td key={i}>{fixed(lines[0].before[i + 1], 3)}</td>
                  ))}
                </tr>
              </tfoot>
            </table>
          ) : (
            <p class="ics-quiet">{error ?? why ?? "Asking the model…"}</p>
          )}
          {fitted && <p class="ics-quiet">{AS_FITTED}</p>}
        </div>
      )}
    </>
  );
}

export function Explanations(props: Props) {
  const { host, example, methods, hidden } = props;
  const state = host.state;
  const top = example.likely[0];
  const [wanted, setTarget] = useKeyed(example.index, top);
  const target = state.partial ? top : wanted;
  const [mode, setMode] = useRemembered<Mode>(host, "show", "heat");
  const prescribing = mode === "prescriptions";
  const [slice, setSlice] = useState<number | null>(null);
  const view = { inputs: example.inputs, names: example.names, slice, setSlice };
  const other = useAnswer(host, "heat", target === top ? null : { of: `${example.index}:${target}` });
  const maps = target === top ? example : other.value;
  const pairs =
    mode === "heat" && !state.partial
      ? (maps?.agreement.filter((pair) => !pair.methods.some((label) => hidden.includes(label))) ?? [])
      : [];
  const opposed = (label: string) => [
    ...new Set(pairs.flatMap((pair) => (pair.methods.includes(label) ? pair.opposed : []))),
  ];
  return (
    <div class="ics-explanations">
      <div class="ics-bar">
        <ClassSelect
          classes={state.classes}
          likely={example.likely}
          value={target}
          revision={`${state.key} ${example.index} ${host.link}`}
          allowed={(index) => !state.partial && host.can("heat", { of: `${example.index}:${index}` })}
          onChange={setTarget}
          why={prescribing ? "A prescription is for the model's own class." : null}
        />
        <Switch<Mode>
          label="Show"
          value={mode}
          options={[
            ["heat", "Heat maps"],
            ["importance", "REVEL importance", "The paper's measure, on which the metrics are computed"],
            ["prescriptions", "To change the class"],
          ]}
          onChange={setMode}
        />
        {mode === "heat" && <SignKey up="raises its probability" down="lowers it" />}
        {mode === "importance" && <SignKey up="raises its logit" down="lowers it" />}
        <span class="ics-quiet ics-name" title={example.name}>
          The model says {example.prediction} for the example “{example.name}”
        </span>
      </div>
      <div class="ics-panels">
        {methods.map(({ label }, i) => {
          const prescription = example.prescriptions[i];
          return (
            !hidden.includes(label) && (
              <figure key={label} class="ics-panel" data-explanation={label}>
                <b class="ics-name" title={label}>
                  {label}
                </b>
                {mode === "prescriptions" ? (
                  <Features {...view} label={`What ${label} would remove`} off={prescription.removed} />
                ) : (
                  <Features
                    {...view}
                    label={`Heat map by ${label}`}
                    heat={maps?.[mode][i]}
                    scale={mode === "heat" ? maps?.scales[i] : 1}
                    opposed={opposed(label)}
                    atFill={example.atFill}
                  />
                )}
                <figcaption>{prescribing ? prescription.sentence : other.error}</figcaption>
              </figure>
            )
          );
        })}
        <WhatIf {...props} target={target} view={view} />
      </div>
      {!prescribing && <p class="ics-quiet">{MEANINGS[mode]}</p>}
      <Agreement pairs={pairs} live={!frozen(host)} />
    </div>
  );
}
