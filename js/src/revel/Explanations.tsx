import { useState } from "preact/hooks";
import { ClassSelect, SignKey, Switch } from "../shared/controls";
import { fixed, plural, toggled } from "../shared/format";
import { useAnswer, useKeyed } from "../shared/hooks";
import { frozen, type Host } from "../shared/host";
import { Features } from "./Features";
import type { Explained, MethodScores, Prediction, Prescription, RevelState } from "./types";

interface Props {
  host: Host;
  example: Explained;
  methods: MethodScores[];
  hidden: string[];
}

function WhatIf({ host, example, methods, hidden, target }: Props & { target: number }) {
  const state = host.state as RevelState;
  const [off, setOff] = useKeyed<number[]>(`${state.key} ${example.index}`, []);
  const why = frozen(host) ?? (state.partial ? "Available when the run is over." : null);
  type Line = { class: number; model: number; methods: number[] };
  const { value: lines, error } = useAnswer<Line[]>(
    host,
    "whatif",
    why || !off.length ? null : { example: example.index, off, target },
  );
  const shown = [...methods.keys()].filter((i) => !hidden.includes(methods[i].label));
  return (
    <>
      <figure class="ics-panel">
        <b>What if</b>
        <Features
          drawing={example.drawing}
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
                  {shown.map((i) => (
                    <th key={i} scope="col">
                      {methods[i].label}
                    </th>
                  ))}
                </tr>
              </thead>
              <tbody>
                {lines.map((line) => (
                  <tr key={line.class}>
                    <th scope="row" title={state.classes[line.class]}>
                      {state.classes[line.class]}
                    </th>
                    <td>
                      <b>{fixed(line.model, 3)}</b>
                    </td>
                    {shown.map((i) => (
                      <td key={i}>{fixed(line.methods[i], 3)}</td>
                    ))}
                  </tr>
                ))}
              </tbody>
            </table>
          ) : (
            <p class="ics-quiet">{error ?? why ?? "Asking the model…"}</p>
          )}
        </div>
      )}
    </>
  );
}

function advice(prescription: Prescription, classes: string[]): string {
  if ("reason" in prescription) return `No prescription: ${prescription.reason}.`;
  const said = ({ class: index, p }: Prediction) => `${classes[index]} (${fixed(p)})`;
  return `Without ${plural(prescription.removed.length, "feature")} it promises ${said(prescription.promised)}. The model says ${said(prescription.real)}.`;
}

export function Explanations(props: Props) {
  const { host, example, methods, hidden } = props;
  const state = host.state as RevelState;
  const top = example.likely[0];
  const [wanted, setTarget] = useKeyed(example.index, top.class);
  const target = state.partial ? top.class : wanted;
  const [prescribing, setPrescribing] = useState(false);
  const other = useAnswer<number[][]>(host, "heat", target === top.class ? null : { of: `${example.index}:${target}` });
  const heat = target === top.class ? example.heat : other.value;
  return (
    <div class="ics-explanations">
      <div class="ics-bar">
        <ClassSelect
          classes={state.classes}
          likely={example.likely.map((prediction) => prediction.class)}
          value={target}
          revision={`${state.key} ${example.index} ${host.link}`}
          allowed={(index) => !state.partial && host.can("heat", { of: `${example.index}:${index}` })}
          onChange={setTarget}
          why={prescribing ? "A prescription is for the model's own class." : null}
        />
        <Switch
          label="Show"
          value={prescribing}
          options={[
            [false, "Heat maps"],
            [true, "To change the class"],
          ]}
          onChange={setPrescribing}
        />
        {!prescribing && <SignKey up="for the class" down="against it" />}
        <span class="ics-quiet ics-name" title={example.name}>
          The model says {state.classes[top.class]} ({fixed(top.p)}) for example {example.name}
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
                {prescribing ? (
                  <Features
                    drawing={example.drawing}
                    label={`What ${label} would remove`}
                    off={"removed" in prescription ? prescription.removed : []}
                  />
                ) : (
                  <Features drawing={example.drawing} label={`Heat map by ${label}`} heat={heat?.[i]} />
                )}
                <figcaption>{prescribing ? advice(prescription, state.classes) : other.error}</figcaption>
              </figure>
            )
          );
        })}
        <WhatIf {...props} target={target} />
      </div>
    </div>
  );
}
