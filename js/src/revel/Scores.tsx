import { useState } from "preact/hooks";
import { Switch } from "../shared/controls";
import { fixed } from "../shared/format";
import type { RadarScene } from "./protocol";
import { floorOf, Marker, Radar, type RadarView, scaleNote } from "./Radar";

interface Props {
  scene: RadarScene;
  view: RadarView;
  edit(change: Partial<RadarView>): void;
}

function Table({ scene, view }: Omit<Props, "edit">) {
  const { metrics, methods } = view;
  const [pointed, point] = useState(1);
  const shuffled = methods[view.highlighted];
  const reasons = methods.flatMap(({ label, missing }) =>
    missing.flatMap((why, i) => (why ? [`${label}, ${metrics[i].label.toLowerCase()}: ${why}.`] : [])),
  );
  return (
    <div>
      <div class="ics-scroll">
        <table class="ics-numbers">
          <thead>
            <tr>
              <th scope="col">Metric</th>
              {methods.map(({ label, warned, standing }) => (
                <th key={label} scope="col" title={label} data-standing={standing}>
                  {warned && <span title="See the notes">⚠ </span>}
                  {label}
                  {standing && <small>{standing}</small>}
                </th>
              ))}
              <th
                scope="col"
                class="ics-quiet"
                title={`${shuffled.label} with its weights shuffled among the features`}
              >
                shuffled
                <small>{shuffled.label}</small>
              </th>
            </tr>
          </thead>
          <tbody>
            {metrics.map(({ label: name, hasNull }, i) => (
              <tr key={name} onMouseEnter={() => point(i)}>
                <th scope="row">
                  <button type="button" aria-pressed={pointed === i} onFocus={() => point(i)}>
                    {name}
                  </button>
                </th>
                {methods.map(({ label, mean, low, high, missing }) => (
                  <td key={label} title={missing[i] ?? undefined}>
                    {fixed(mean[i], 3)}
                    {missing[i] && mean[i] !== null && "*"}
                    {low[i] !== null && (
                      <small title="The 95% interval">
                        {fixed(low[i], 3)} to {fixed(high[i], 3)}
                      </small>
                    )}
                  </td>
                ))}
                <td class="ics-quiet">
                  {!hasNull ? (
                    <span title="Shuffling cannot change this metric">the same</span>
                  ) : (
                    fixed(shuffled.chance[i], 3)
                  )}
                </td>
              </tr>
            ))}
            {(["masks", "seconds"] as const).map((cost) => (
              <tr key={cost} class="ics-cost" title="For one explanation, run alone">
                <th scope="row">{cost === "masks" ? "Evaluations" : "Seconds"}</th>
                {methods.map((method) => (
                  <td key={method.label}>{fixed(method[cost], cost === "masks" ? 0 : 2)}</td>
                ))}
                <td />
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <p class="ics-meaning" aria-live="polite">
        <b>{metrics[pointed].label}.</b> {metrics[pointed].help}
      </p>
      {reasons.map((reason) => (
        <p key={reason} class="ics-quiet">
          * {reason}
        </p>
      ))}
      {scene.differences.map((sentence) => (
        <p key={sentence} class="ics-quiet">
          {sentence}
        </p>
      ))}
    </div>
  );
}

export function Scores({ scene, view, edit }: Props) {
  const { hidden, highlighted } = view;
  return (
    <div class="ics-scores">
      <div>
        <div class="ics-bar ics-legend">
          {scene.methods.map(({ label }, index) => (
            <button
              key={label}
              type="button"
              title={`Show or hide ${label}`}
              aria-pressed={!hidden.includes(label)}
              onClick={() =>
                edit({
                  hidden: hidden.includes(label) ? hidden.filter((other) => other !== label) : [...hidden, label],
                })
              }
              onMouseEnter={() => edit({ highlighted: index })}
              onFocus={() => edit({ highlighted: index })}
            >
              <svg width={12} height={12} viewBox="-6 -6 12 12" aria-hidden="true">
                <Marker index={index} />
              </svg>
              <span class="ics-name">{label}</span>
            </button>
          ))}
          <Switch
            label="Scale"
            value={view.zoomed}
            options={[
              [false, "Full"],
              [true, "Zoomed"],
            ]}
            onChange={(zoomed) => edit({ zoomed })}
          />
        </div>
        <Radar view={view} />
        <p class="ics-quiet ics-scale">
          {scaleNote(floorOf(view))} Grey is {scene.methods[highlighted].label} with its weights shuffled: what chance
          gives. Thick strokes are 95% intervals.
        </p>
      </div>
      <Table scene={scene} view={view} />
    </div>
  );
}
