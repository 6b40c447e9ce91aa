// One participant's answers, and the file that they are saved as.
import type { Host } from "../shared/host";
import type { Answers, QuizState } from "./protocol";

export type QuizHost = Host<QuizState>;

/**
 * A page has no kernel to keep the answers, so the browser does, if it allows that. The tab's own copy comes first,
 * since two people may each have the page open. The other copy outlasts the tab.
 */
function stored<T>(use: (storage: Storage) => T): T[] {
  return [() => sessionStorage, () => localStorage].flatMap((storage) => {
    try {
      return [use(storage())];
    } catch {
      return [];
    }
  });
}

export function answersOf(host: QuizHost): Answers | null {
  if (host.link !== "offline" || "answers" in host.memory) return (host.memory.answers ?? null) as Answers | null;
  const found = stored((storage) => storage.getItem(host.state.key)).find((text) => text !== null);
  return JSON.parse(found ?? "null");
}

export function keep(host: QuizHost, answers: Answers | null) {
  if (host.link === "offline") stored((storage) => storage.setItem(host.state.key, JSON.stringify(answers)));
  host.remember("answers", answers);
}

export function blank(name: string, count: number): Answers {
  const participant = name.trim() || `participant ${Math.random().toString(36).slice(2, 8)}`;
  return { participant, own: Array(count).fill(null), model: Array(count).fill(null) };
}

/** Text that a spreadsheet would run as a formula gets a leading apostrophe. */
function cell(text: string): string {
  const inert = /^(\s*[=+\-@]|['\t\r])/.test(text) ? `'${text}` : text;
  return /[",;|\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

export function asCsv(state: Pick<QuizState, "columns" | "lead" | "questions">, answers: Answers): string {
  const word = (answer: boolean | null) => (answer === null ? "" : answer ? "yes" : "no");
  const lines = state.questions.map(({ key }, i) => [
    ...state.lead,
    answers.participant,
    `${i + 1}`,
    key,
    word(answers.own[i]),
    word(answers.model[i]),
  ]);
  return [state.columns, ...lines].map((line) => `${line.map(cell).join(",")}\r\n`).join("");
}
