// Switching features off, to set the model's answer beside what each method expected.
import { useMemo, useState } from "preact/hooks";
import { Select } from "../shared/controls";
import { classWords, fixed, plural, toggled } from "../shared/format";
import { Group } from "../shared/Group";
import { useAnswer, useKeyed } from "../shared/hooks";
import { frozen } from "../shared/host";
import type { Explained, ShownFeatures } from "../shared/protocol";
import { Features, type Marks, within } from "./Features";
import type { RevelHost } from "./host";
import type { Labelled } from "./methods";
import type { Guess } from "./protocol";

const AS_FITTED =
  "The methods aim at “as fitted”, which comes from the model's logits: their mean over any background, with a probability of 0 read as a small one.";

function Buttons({ drawing, marks }: { drawing: ShownFeatures; marks: Marks }) {
  const { off = [], toggle } = within(marks, drawing.first, drawing.count);
  const names =
    drawing.words ??
    drawing.columns?.map(([name, value, fill], i) => `${name}: ${off.includes(i) ? `${value} → ${fill}` : value}`);
  return (
    <Group label="Features to switch off" class={`ics-text ${drawing.columns ? "ics-columns" : ""}`}>
      {names?.map((name, i) => (
        <button key={i} type="button" role="switch" aria-checked={!off.includes(i)} onClick={() => toggle?.(i)}>
          {name}
        </button>
      ))}
    </Group>
  );
}

function Guesses({ lines, classes, shown }: { lines: Guess[]; classes: string[]; shown: Labelled[] }) {
  const [first] = lines;
  const fitted = first.fitted !== null;
  return (
    <>
      <table class="ics-numbers">
        <thead>
          <tr>
            <th scope="col">Probability of</th>
            <th scope="col">the model</th>
            {fitted && <th scope="col">as fitted</th>}
            {shown.map(({ index, method }) => (
              <th key={index} scope="col">
                {method.label}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {lines.map((line) => (
            <tr key={line.target}>
              <th scope="row" title={classes[line.target]}>
                {classWords(classes[line.target])}
              </th>
              <td>
                <b>{fixed(line.model, 3)}</b>
              </td>
              {fitted && <td class="ics-quiet">{fixed(line.fitted, 3)}</td>}
              {shown.map(({ index }) => (
                <td key={index}>{fixed(line.methods[index], 3)}</td>
              ))}
            </tr>
          ))}
        </tbody>
        <tfoot class="ics-quiet">
          <tr title="With nothing switched off">
            <th scope="row">{classWords(classes[first.target])} before</th>
            <td>{fixed(first.before[0], 3)}</td>
            {fitted && <td />}
            {shown.map(({ index }) => (
              <td key={index}>{fixed(first.before[index + 1], 3)}</td>
            ))}
          </tr>
        </tfoot>
      </table>
      {fitted && <p class="ics-quiet">{AS_FITTED}</p>}
    </>
  );
}

/** The features from the strongest down, by the methods that do not lose. */
function ranked({ names, maps, advice }: Explained) {
  const heat = maps.heat.filter((_, index) => advice.methods[index].standing !== "loses");
  const sizes = names.map((_, i) => heat.reduce((sum, map) => sum + Math.abs(map[i]), 0));
  return [...names.keys()].sort((a, b) => sizes[b] - sizes[a]).map((i) => ({ value: `${i}`, label: names[i] }));
}

interface Props {
  host: RevelHost;
  example: Explained;
  target: number;
  shown: Labelled[];
}

export function WhatIf({ host, example, target, shown }: Props) {
  const { state } = host;
  const key = `${state.key} ${example.index}`;
  const options = useMemo(() => ranked(example), [key, example.maps]);
  const [off, setOff] = useKeyed<number[]>(key, []);
  const [chosen, choose] = useKeyed(key, Number(options[0].value));
  const [slice, setSlice] = useState<number | null>(null);
  const why = frozen(host) ?? (state.partial ? "Available when the run is over." : null);
  const question = why || !off.length ? null : { example: example.index, off, target };
  const { value: lines, error } = useAnswer(host, "whatif", question);
  if (why) return <p class="ics-quiet">{why}</p>;

  const marks = { names: example.names, off, toggle: (feature: number) => setOff(toggled(off, feature)) };
  const { removed } = example.remedy;
  return (
    <div class="ics-stack">
      <div class="ics-bar">
        <Select label="Strongest first" value={`${chosen}`} options={options} onChange={(i) => choose(Number(i))} />
        <Group label="Switch features">
          <button type="button" onClick={() => marks.toggle(chosen)}>
            Switch {off.includes(chosen) ? "on" : "off"}
          </button>
          {removed.length > 0 && (
            <button type="button" title={example.remedy.sentence} onClick={() => setOff(removed)}>
              Remove what changes the class
            </button>
          )}
          {off.length > 0 && (
            <button type="button" onClick={() => setOff([])}>
              Restore {plural(off.length, "feature")}
            </button>
          )}
        </Group>
      </div>
      <div class="ics-panels">
        <figure class="ics-panel">
          {example.inputs.map((drawing) => (
            <div key={drawing.first} class="ics-input">
              {drawing.name && <span class="ics-name ics-quiet">{drawing.name}</span>}
              {drawing.words || drawing.columns ? (
                <Buttons drawing={drawing} marks={marks} />
              ) : (
                <Features
                  {...marks}
                  label="Features to switch off"
                  drawing={drawing}
                  slice={slice}
                  setSlice={setSlice}
                />
              )}
            </div>
          ))}
        </figure>
        <div class="ics-whatif ics-scroll" aria-live="polite">
          {lines ? (
            <Guesses lines={lines} classes={state.classes} shown={shown} />
          ) : (
            <p class="ics-quiet">
              {error ?? (off.length ? "Asking the model…" : "Click features to switch them off.")}
            </p>
          )}
        </div>
      </div>
    </div>
  );
}
