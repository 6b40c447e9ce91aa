// One example with its maps, beside the advice and the radar. It needs no host: `explained.css` has its styles.
import { useState } from "preact/hooks";
import { fixed } from "../shared/format";
import type { ClassMaps, MapAgreement, ShownFeatures, Explained as Value } from "../shared/protocol";
import { Advice, FIRST_CHOICES, type RadarChoices } from "./Advice";
import { Bars, type MethodMarks } from "./Bars";
import { Features, type Marks } from "./Features";
import { MethodName, onShow } from "./methods";

export type Mode = "heat" | "importance" | "prescriptions";

interface Props {
  value: Value;
  mode?: Mode;
  /** For a view that needs to know what was chosen at the radar. Without it, the choices are kept here. */
  choosing?: [RadarChoices, (choices: RadarChoices) => void];
  /** It stands in the place of the verdict while the run goes on. */
  progress?: string;
}

function ColourBar({ maps: { scale, sides }, mode }: { maps: ClassMaps; mode: Mode }) {
  const end = mode === "heat" ? Number(scale.toPrecision(2)) : 1;
  return (
    <div class="ics-colour-bar" data-scale={mode === "heat" ? scale : 1}>
      <span class="ics-name" title={sides[1]}>
        {mode === "heat" ? sides[1] : "lowers its logit"}
      </span>
      <span class="ics-name" title={sides[0]}>
        {mode === "heat" ? sides[0] : "raises its logit"}
      </span>
      <i />
      <small>
        <span>−{end}</span>
        <span>{mode === "heat" ? "log-odds" : "share of the largest"}</span>
        <span>+{end}</span>
      </small>
    </div>
  );
}

function marksOf({ names, maps, prescriptions }: Value, mode: Mode, index: number, pairs: MapAgreement[]): Marks {
  if (mode === "prescriptions") return { names, off: prescriptions[index].removed };
  if (mode === "importance") return { names, heat: maps.importance[index] };
  return {
    names,
    heat: maps.heat[index],
    scale: maps.scale,
    opposed: [...new Set(pairs.flatMap((pair) => pair.opposed))],
  };
}

/** Of a volume, the slice in the middle of this feature. */
function sliceWith(feature: number | undefined, drawing?: ShownFeatures): number | null {
  if (feature === undefined || !drawing?.layers || !drawing.regions) return null;
  const { layers, regions, first } = drawing;
  const layer = Math.floor((feature - first) / regions.length);
  return layers.includes(layer) ? Math.floor((layers.indexOf(layer) + layers.lastIndexOf(layer)) / 2) : null;
}

function Maps({ value, mode, maps }: { value: Value; mode: Mode; maps: MethodMarks[] }) {
  const [chosenSlice, setSlice] = useState<number | null>(null);
  const { names, inputs, remedy } = value;
  const example = inputs.find(({ picture }) => picture) ?? inputs.find(({ signal }) => signal);
  const outlined = mode === "prescriptions" ? { raising: remedy.removed, lowering: [] } : value.maps;
  const [foremost] = [...outlined.raising, ...outlined.lowering];
  const slice = chosenSlice ?? sliceWith(foremost, example);
  return (
    <>
      {example && (
        <figure class="ics-explained-example">
          <Features
            label={`The example “${value.name}”`}
            drawing={example}
            names={names}
            raising={outlined.raising}
            lowering={outlined.lowering}
            slice={slice}
            setSlice={setSlice}
          />
        </figure>
      )}
      <div class="ics-explained-maps">
        {maps.length > 0 &&
          inputs.map((drawing) => (
            <div key={drawing.first} class="ics-input" data-input={drawing.name}>
              {drawing.name && <span class="ics-name ics-quiet">{drawing.name}</span>}
              {!drawing.columns && (
                <div class="ics-explained-row">
                  {maps.map(({ index, method, marks }) => (
                    <figure key={index} data-explanation={method.label}>
                      <MethodName index={index} method={method} />
                      <Features
                        {...marks}
                        label={
                          mode === "prescriptions" ? `What ${method.label} would remove` : `Map by ${method.label}`
                        }
                        drawing={drawing}
                        inView={foremost}
                        slice={slice}
                        setSlice={drawing === example ? undefined : setSlice}
                      />
                    </figure>
                  ))}
                </div>
              )}
              {(drawing.columns || (drawing.words && mode !== "prescriptions")) && (
                <Bars drawing={drawing} maps={maps} atFill={value.atFill} />
              )}
            </div>
          ))}
        {mode === "prescriptions" &&
          maps.map(({ index, method }) => (
            <p key={index} class="ics-quiet" data-prescription={method.label}>
              <b>{method.label}.</b> {value.prescriptions[index].sentence}
            </p>
          ))}
      </div>
    </>
  );
}

function Similarities({ pairs, labels }: { pairs: MapAgreement[]; labels: string[] }) {
  const between = (a: string, b: string) => pairs.find(({ methods }) => methods[0] === a && methods[1] === b);
  return (
    <div class="ics-similarities">
      <table>
        <thead>
          <tr>
            <th scope="col">Similarity</th>
            {labels.slice(0, -1).map((label) => (
              <th key={label} scope="col">
                {label}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {labels.slice(1).map((row) => (
            <tr key={row}>
              <th scope="row">{row}</th>
              {labels.slice(0, -1).map((column) => {
                const pair = between(column, row);
                return <td key={column}>{pair && fixed(pair.similarity)}</td>;
              })}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function Explained({ value, mode = "heat", choosing, progress }: Props) {
  const own = useState(FIRST_CHOICES);
  const [choices, choose] = choosing ?? own;
  const { advice, maps } = value;
  const shown = onShow(advice.methods, choices.hidden);
  const labels = shown.map(({ method }) => method.label);
  const pairs = progress ? [] : maps.pairs.filter(({ methods }) => methods.every((label) => labels.includes(label)));
  const marked = shown.map(({ index, method }) => {
    const ofMethod = pairs.filter(({ methods }) => methods.includes(method.label));
    return { index, method, marks: marksOf(value, mode, index, ofMethod) };
  });
  const compared = mode === "heat" && pairs.length > 0;
  const kind = (["picture", "signal"] as const).find((kind) => value.inputs.some((drawing) => drawing[kind]));
  return (
    <div class="ics-explained">
      <div class="ics-explained-sides">
        <div class="ics-explained-main" data-kind={kind}>
          <div class="ics-explained-words">
            <p class="ics-explained-answer">
              <b>{value.prediction}</b>{" "}
              <span class="ics-quiet ics-name" title={value.name}>
                for the example “{value.name}”
              </span>
            </p>
            <p class="ics-explained-sentence">{mode === "prescriptions" ? value.remedy.sentence : maps.sentence}</p>
          </div>
          <Maps value={value} mode={mode} maps={marked} />
          {mode !== "prescriptions" && <ColourBar maps={maps} mode={mode} />}
        </div>
        <Advice advice={advice} choices={choices} choose={choose} progress={progress} note={compared && maps.agreement}>
          {compared && <p class="ics-contradiction">{maps.contradiction}</p>}
          {compared && pairs.length > 1 && <Similarities pairs={pairs} labels={labels} />}
        </Advice>
      </div>
    </div>
  );
}
