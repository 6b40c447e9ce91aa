import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { InputView } from "../concepts/InputView";
import { csvFile, download } from "../shared/download";
import { inputsOf, plural } from "../shared/format";
import { useUnique } from "../shared/hooks";
import { answersOf, asCsv, blank, keep, type QuizHost } from "./answers";
import { Chart, Concepts } from "./Explanation";
import type { Answers, Case, QuizState } from "./protocol";

function Shown({ state, example, children }: { state: QuizState; example: Case; children: ComponentChildren }) {
  const [slice, setSlice] = useState<number | null>(null);
  return (
    <div class="ics-case">
      <div class="ics-input">
        {inputsOf(example.preview).map((shown, i) => (
          <InputView key={i} shown={shown} label="The example" slice={slice} setSlice={setSlice} />
        ))}
      </div>
      <div class="ics-stack">
        {example.scores.length > 0 && <Chart state={state} example={example} />}
        {children}
      </div>
    </div>
  );
}

function Briefing({ state }: { state: QuizState }) {
  return (
    <div class="ics-stack">
      <p>
        You will see {plural(state.count, "example")}, and answer two questions about each. First say whether you would
        call it <b>{state.target}</b>, if you could give it only one label. Then guess whether the model will. The model
        can be wrong, so your two answers may differ.
      </p>
      {state.about.map((text, i) => (
        <p key={i}>{text}</p>
      ))}
      <details>
        <summary>The model's classes</summary>
        {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls */}
        <p class="ics-text" tabIndex={0}>
          {state.classes.join("; ")}
        </p>
      </details>
      {state.concepts.length > 0 && (
        <>
          <h2>The concepts that explain the model</h2>
          <Concepts state={state} />
          <p>{state.guide.join(" ")}</p>
          <Chart state={state} />
        </>
      )}
      {state.worked.length > 0 && <h2>Examples to learn from</h2>}
      {state.worked.map((example, i) => (
        <Shown key={i} state={state} example={example}>
          <b>{example.prediction}</b>
        </Shown>
      ))}
    </div>
  );
}

function YesNo({ question, value, set }: { question: string; value: boolean | null; set(to: boolean): void }) {
  const name = useUnique();
  return (
    <fieldset class="ics-question">
      <legend>{question}</legend>
      {[true, false].map((answer) => (
        <label key={`${answer}`}>
          <input type="radio" name={name} checked={value === answer} onChange={() => set(answer)} />
          {answer ? "Yes" : "No"}
        </label>
      ))}
    </fieldset>
  );
}

function Start({ host }: { host: QuizHost }) {
  const [name, setName] = useState("");
  return (
    <>
      <Briefing state={host.state} />
      <form
        class="ics-bar"
        onSubmit={(event) => {
          event.preventDefault();
          keep(host, blank(name, host.state.count));
        }}
      >
        <label class="ics-field">
          <span>Your name or code (optional)</span>
          <input value={name} maxLength={80} onInput={(event) => setName(event.currentTarget.value)} />
        </label>
        <button type="submit" class="ics-primary">
          Start
        </button>
      </form>
    </>
  );
}

function Questions({ host, answers }: { host: QuizHost; answers: Answers }) {
  const { state } = host;
  const open = [...answers.own.keys()].filter((i) => answers.own[i] === null || answers.model[i] === null);
  const [at, go] = useState(open[0] ?? state.count);
  const [saved, setSaved] = useState<string>();
  const heading = useRef<HTMLHeadingElement>(null);
  const moved = useRef(false);
  useLayoutEffect(() => {
    if (moved.current) heading.current?.focus();
    moved.current = true;
  }, [at]);
  const text = asCsv(state, answers);
  const ask = (which: "own" | "model", question: string) => (
    <YesNo
      question={question}
      value={answers[which][at]}
      set={(to) => keep(host, { ...answers, [which]: answers[which].map((old, i) => (i === at ? to : old)) })}
    />
  );
  const save = (
    <button
      type="button"
      data-once
      class={at === state.count ? "ics-primary" : ""}
      onClick={() => {
        download(
          `answers-${state.condition}-${answers.participant.replace(/[^\p{L}\p{N}]+/gu, "-")}.csv`,
          csvFile(text),
        );
        setSaved(text);
      }}
    >
      Save answers (CSV)
    </button>
  );
  const clear = saved === text && (
    <button type="button" data-once onClick={() => keep(host, null)}>
      Clear for the next person
    </button>
  );
  const back = (
    <button type="button" disabled={at === 0} onClick={() => go(at - 1)}>
      Back
    </button>
  );
  return (
    <>
      <div class="ics-bar">
        <h2 ref={heading} tabIndex={-1}>
          {at < state.count ? `Question ${at + 1} of ${state.count}` : "That was the last question"}
        </h2>
        <progress aria-label="Questions answered" max={state.count} value={state.count - open.length} />
        <span class="ics-quiet ics-name">{answers.participant}</span>
        {at < state.count && <span class="ics-pager">{save}</span>}
      </div>
      {at < state.count ? (
        <Shown key={at} state={state} example={state.questions[at]}>
          {state.concepts.length > 0 && <Chart state={state} />}
          {ask("own", `Would you call this “${state.target}”?`)}
          {ask("model", `Will the model call this “${state.target}”?`)}
          <div class="ics-bar">
            {back}
            <button type="button" class="ics-primary" disabled={open.includes(at)} onClick={() => go(at + 1)}>
              Next
            </button>
            {clear}
          </div>
        </Shown>
      ) : (
        <>
          <p role="status">
            {saved === text
              ? "Thank you. Your browser has downloaded the answers: send that file to whoever gave you the quiz."
              : "Save your answers, and send the file to whoever gave you the quiz."}
          </p>
          <div class="ics-bar">
            {back}
            {save}
            {clear}
          </div>
        </>
      )}
      <details class="ics-how">
        <summary>How to read this</summary>
        <Briefing state={state} />
      </details>
    </>
  );
}

export function QuizApp({ host }: { host: QuizHost }) {
  const answers = answersOf(host);
  return answers ? <Questions host={host} answers={answers} /> : <Start host={host} />;
}
