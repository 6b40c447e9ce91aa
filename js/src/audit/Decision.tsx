// What a release turns on: the accuracy with each flagged cue swapped, the examples, and what was checked.
import { Thumb } from "../shared/controls";
import { percent } from "../shared/format";
import type { AccuracyBar, Answered, CheckLine, SwappedExample } from "./protocol";

const SIGNS: Record<CheckLine["state"], string> = {
  flagged: "⚑",
  found: "●",
  unsure: "?",
  clear: "✓",
  "partly tested": "◐",
  "not tested": "○",
};

export function Accuracies({ bars }: { bars: AccuracyBar[] }) {
  if (!bars.length) return null;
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

function Excerpt({ pieces }: { pieces: [string, boolean][] }) {
  return (
    <span class="ics-excerpt">
      {pieces.map(([text, changed], i) => (changed ? <mark key={i}>{text}</mark> : text))}
    </span>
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
  open?(sheet: number, example: number): void;
}

export function BeforeAndAfter({ examples, open }: Props) {
  return (
    <div class={examples[0]?.before.pieces ? "ics-swaps ics-written" : "ics-swaps"}>
      {examples.map(({ sheet, index, name, before, after }, place) => (
        <button
          key={place}
          type="button"
          title={name}
          aria-disabled={!open || sheet === null}
          onClick={() => sheet !== null && open?.(sheet, index)}
        >
          <Answer of={before} alt={`Example ${name} as given:`} />
          <span aria-hidden="true">→</span>
          <Answer of={after} alt="After the swap:" />
        </button>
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
