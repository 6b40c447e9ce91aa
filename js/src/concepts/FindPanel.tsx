// Finding concepts, and what applies to all of those found.
import { useKeyed } from "../shared/hooks";
import { act, frozen } from "../shared/host";
import type { ConceptHost } from "./host";

export function FindPanel({ host, found }: { host: ConceptHost; found(): void }) {
  const { finding, rows } = host.state;
  const [count, setCount] = useKeyed(finding?.count, `${finding?.count}`);
  const why = frozen(host);
  if (why || !finding) return <p class="ics-quiet">{why}</p>;
  const some = rows.some((row) => row.found);
  return (
    <form
      class="ics-bar"
      onSubmit={(event) => {
        event.preventDefault();
        act(host, "find", { count: Number(count) }).then((done) => done && found());
      }}
    >
      <label class="ics-field">
        <span>Concepts to find</span>
        <input
          type="number"
          required
          min={2}
          max={finding.most}
          value={count}
          onInput={(event) => setCount(event.currentTarget.value)}
        />
      </label>
      <button type="submit" class="ics-primary" disabled={!!host.status.job}>
        {some ? "Find again" : "Find"}
      </button>
      {some && <span class="ics-quiet">They replace the found ones that you have not kept.</span>}
    </form>
  );
}

export function FoundButtons({ host }: { host: ConceptHost }) {
  const { finding, phrases } = host.state;
  if (!finding || frozen(host)) return null;
  const busy = !!host.status.job;
  return (
    <>
      {finding.paste && (
        <button
          type="button"
          disabled={busy}
          title="Is a concept enough to turn an example of another class into this one?"
          onClick={() => act(host, "paste", {})}
        >
          Paste onto other classes
        </button>
      )}
      {finding.names && phrases && (
        <button
          type="button"
          disabled={busy || !!phrases.missing}
          title={phrases.missing ?? `This fetches ${phrases.encoder} the first time.`}
          onClick={() => act(host, "suggest", {})}
        >
          Suggest names{" "}
          <small class="ics-quiet">{phrases.missing ? "needs icswidget[phrases]" : "downloads a model"}</small>
        </button>
      )}
    </>
  );
}
