// Which method to believe: the verdict, the radar, and on demand the reasons.
import type { ComponentChildren } from "preact";
import { toggled } from "../shared/format";
import { Group } from "../shared/Group";
import type { MethodAdvice } from "../shared/protocol";
import { colour, MethodName } from "./methods";
import { Radar, type RadarView, scaleNote } from "./Radar";

export type RadarChoices = Pick<RadarView, "hidden" | "highlighted" | "zoomed">;

export const FIRST_CHOICES: RadarChoices = { hidden: [], highlighted: 0, zoomed: false };

/** The null that is drawn is always that of a method on show, if there is one. */
export function radarView({ metrics, methods }: MethodAdvice, choices: RadarChoices): RadarView {
  const isShown = (index: number) => methods[index] && !choices.hidden.includes(methods[index].label);
  const highlighted = [choices.highlighted, ...methods.keys()].find(isShown) ?? 0;
  return { ...choices, metrics, methods, highlighted };
}

interface Props {
  advice: MethodAdvice;
  choices: RadarChoices;
  choose(choices: RadarChoices): void;
  progress?: string;
  /** What the advice is about, if that is not the example beside it. */
  subject?: string;
  /** One more line to show at first. */
  note?: string | false;
  /** More to show among the reasons. */
  children?: ComponentChildren;
}

export function Advice({ advice, choices, choose, progress, subject, note, children }: Props) {
  const view = radarView(advice, choices);
  const { hidden, zoomed } = choices;
  const preferred = advice.methods.findIndex(({ standing }) => standing === "preferred");
  return (
    <div class="ics-method-advice">
      <p class="ics-method-verdict" style={preferred < 0 ? undefined : { borderColor: colour(preferred) }}>
        {progress ?? (
          <>
            <span class="ics-quiet">{subject ? `${subject}: which` : "Which"} method to believe?</span>
            <b>{advice.verdict}</b> {advice.inBrief} {note}
          </>
        )}
      </p>
      <Radar view={view} />
      <Group label="Radar" class="ics-radar-legend">
        {advice.methods.map((method, index) => (
          <button
            key={method.label}
            type="button"
            title={`Show or hide ${method.label}`}
            aria-pressed={!hidden.includes(method.label)}
            onClick={() => choose({ ...choices, highlighted: index, hidden: toggled(hidden, method.label) })}
            onMouseEnter={() => choose({ ...choices, highlighted: index })}
            onFocus={() => choose({ ...choices, highlighted: index })}
          >
            <MethodName index={index} method={method} brief />
          </button>
        ))}
        <span class="ics-radar-chance" title={`${view.methods[view.highlighted].label} with its weights shuffled`}>
          chance
        </span>
        <button
          type="button"
          class="ics-radar-zoom"
          aria-pressed={zoomed}
          onClick={() => choose({ ...choices, zoomed: !zoomed })}
        >
          Zoom
        </button>
      </Group>
      <p class="ics-quiet">{scaleNote(view)}</p>
      {!progress && (
        <details class="ics-method-reasons">
          <summary>Why this advice</summary>
          <p>
            {advice.verdict} {advice.reasons}
          </p>
          {children}
          <p class="ics-quiet">
            On the radar, grey is {view.methods[view.highlighted].label} with its weights shuffled: what chance gives. A
            hollow dot lies below the scale. Strokes along a spoke are 95% intervals.
          </p>
        </details>
      )}
    </div>
  );
}
