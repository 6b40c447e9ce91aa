// What a release turns on: the accuracy with each flagged cue swapped, the examples, and what was checked.
import { Excerpt, Thumb } from "../shared/controls";
import { percent } from "../shared/format";
import { WhyLink } from "./Pictures";
import type { AccuracyBar, Answered, CheckLine, SwappedExample, Verdict } from "./protocol";

const SIGNS: Record<CheckLine["state"], string> = {
  flagged: "⚑",
  found: "●",
  unsure: "?",
  clear: "✓",
  "partly tested": "◐",
  "not tested": "○",
};

const LEVELS: Record<Verdict["level"], string> = { flagged: "⚑", doubtful: "?", unflagged: "ⓘ" };

export function Verdicts({ verdicts }: { verdicts: Verdict[] }) {
  return (
    <>
      {verdicts.map(({ level, headline, reason }) => (
        <div key={headline} class={`ics-decision ics-is-${level}`}>
          <span aria-hidden="true">{LEVELS[level]}</span>
          <b>{headline}</b>
          <p>{reason}</p>
        </div>
      ))}
    </>
  );
}

export function Accuracies({ bars }: { bars: AccuracyBar[] }) {
  return (
    <ul class="ics-accuracies" aria-label="Accuracy">
      {bars.map(({ label, accuracy, given, detail }, place) => (
        <li key={place}>
          <span>{label}</span>
          <span class="ics-gauge" aria-hidden="true">
            {given !== null && <span class="ics-lost" style={{ width: `${100 * given}%` }} />}
            <span class={given === null ? "" : "ics-swapped"} style={{ width: `${100 * accuracy}%` }} />
          </span>
          <span>
            <b>{percent(accuracy)}</b> <small class="ics-quiet">{detail}</small>
          </span>
        </li>
      ))}
    </ul>
  );
}

function Answer({ of: { preview, pieces, answer, wrong }, alt }: { of: Answered; alt: string }) {
  return (
    <span>
      {pieces ? <Excerpt pieces={pieces} /> : <Thumb preview={preview} alt={alt} />}
      <span class={wrong ? "ics-answer ics-wrong" : "ics-answer"} title={answer}>
        {wrong ? "✗" : "✓"} {answer}
      </span>
    </span>
  );
}

interface Props {
  examples: SwappedExample[];
  open?(sheet: number, example: number, why: boolean): void;
  explains: boolean;
}

export function BeforeAndAfter({ examples, open, explains }: Props) {
  return (
    <div class={examples[0]?.before.pieces ? "ics-swaps ics-written" : "ics-swaps"}>
      {examples.map(({ sheet, index, name, before, after }, place) => (
        <div key={place}>
          <button
            type="button"
            title={name}
            aria-disabled={!open || sheet === null}
            onClick={() => sheet !== null && open?.(sheet, index, false)}
          >
            <Answer of={before} alt={`Example ${name} as given:`} />
            <span aria-hidden="true">→</span>
            <Answer of={after} alt="After the swap:" />
          </button>
          {explains && open && sheet !== null && <WhyLink name={name} open={() => open(sheet, index, true)} />}
        </div>
      ))}
    </div>
  );
}

export function Checklist({ lines }: { lines: CheckLine[] }) {
  if (!lines.length) return null;
  return (
    <ul class="ics-checklist" aria-label="Checklist">
      {lines.map(({ title, state, sentences, pictures }) => (
        <li key={title}>
          <b>{title}</b>
          <span class={state === "flagged" ? "ics-badge" : ""}>
            <span aria-hidden="true">{SIGNS[state]}</span> {state}
          </span>
          <div>
            <p>{sentences.join(" ")}</p>
            {pictures.length > 0 && (
              <div class="ics-empties">
                {pictures.map(([caption, preview]) => (
                  <small key={caption}>
                    <Thumb preview={preview} alt="" />
                    {caption}
                  </small>
                ))}
              </div>
            )}
          </div>
        </li>
      ))}
    </ul>
  );
}
