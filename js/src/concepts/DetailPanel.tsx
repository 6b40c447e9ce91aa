import type { ComponentChildren } from "preact";
import { Thumb } from "../shared/controls";
import { signed } from "../shared/format";
import { useAnswer, useKeyed } from "../shared/hooks";
import { act, frozen } from "../shared/host";
import type { Item, Preview } from "../shared/protocol";
import type { ConceptHost } from "./host";
import { Axis, Marks, ROW_HEIGHT, scaleFor } from "./marks";

function Card({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <div class="ics-card">
      <b>{title}</b>
      {children}
    </div>
  );
}

function Samples({ previews, what }: { previews: Preview[]; what: string }) {
  return (
    <div class="ics-samples">
      {previews.map((preview, i) => (
        <Thumb key={i} preview={preview} alt={preview.row ? "" : `${what} ${i + 1}`} />
      ))}
    </div>
  );
}

export function DetailPanel({
  host,
  concept,
  renamed,
}: {
  host: ConceptHost;
  concept: number;
  /** Absent where concepts cannot be changed. */
  renamed?(to: string): void;
}) {
  const name = host.state.rows[concept].name;
  const { value: detail, error } = useAnswer(host, "detail", { of: concept });
  const [draft, setDraft] = useKeyed(name, name);
  const why = frozen(host) ?? undefined;
  if (!detail) return <p class="ics-quiet">{error ?? "Loading…"}</p>;
  const x = scaleFor([0, 1]);
  const examples = (items: Item[]) => (
    <div class="ics-samples">
      {items.map((item) => (
        <button
          key={item.index}
          type="button"
          aria-label={`Show example ${item.name}`}
          onClick={() => host.select(item.index)}
        >
          <Thumb preview={item.preview} alt={item.preview.row ? `row ${item.name}` : ""} />
        </button>
      ))}
    </div>
  );
  return (
    <div class="ics-detail">
      {renamed && (
        <form
          class="ics-bar"
          onSubmit={(event) => {
            event.preventDefault();
            act(host, "rename", { name, to: draft }).then((done) => done && renamed(draft));
          }}
        >
          <input
            aria-label="Concept name"
            value={draft}
            disabled={!!why}
            title={why}
            onInput={(event) => setDraft(event.currentTarget.value)}
          />
          <button type="submit" disabled={!!why || draft === name || !draft.trim()} title={why}>
            Rename
          </button>
          <button type="button" disabled={!!why} title={why} onClick={() => act(host, "remove", { name })}>
            Remove
          </button>
        </form>
      )}
      <div class="ics-cards">
        <Card title="How much does it matter?">
          {detail.effect.map((sentence) => (
            <p key={sentence}>{sentence}</p>
          ))}
        </Card>
        <Card title="Does the layer encode it?">
          {detail.encoded && (
            <svg class="ics-gauge" height={ROW_HEIGHT + 18} aria-hidden="true">
              <Marks x={x} mark={detail.encoded} origin={0.5} />
              <g transform={`translate(0 ${ROW_HEIGHT})`}>
                <Axis x={x} />
              </g>
            </svg>
          )}
          <p>
            {detail.encoded?.sentence ?? detail.noIcs ?? "This is not tested, as its directions come from no probes."}
          </p>
          {detail.stability && <p>{detail.stability}</p>}
        </Card>
        {detail.items.length > 0 && (
          <>
            <Card title="Some of its items">
              <Samples previews={detail.items} what="Item" />
            </Card>
            <Card title="Told apart from these negatives">
              <Samples previews={detail.negatives} what="Negative" />
            </Card>
          </>
        )}
        {detail.most.length > 0 && (
          <>
            <Card title="Examples that show it most">{examples(detail.most)}</Card>
            <Card title="Examples that show it least">{examples(detail.least)}</Card>
          </>
        )}
        {detail.cosines.length > 0 && (
          <Card title="Likeness to the other concepts (cosine)">
            <ul class="ics-cosines">
              {detail.cosines.map(({ name: other, value, alike }) => (
                <li key={other}>
                  <span class="ics-name" title={other}>
                    {other}
                  </span>
                  {alike && <b class="ics-flag">nearly the same</b>}
                  <span>{signed(value, 2)}</span>
                </li>
              ))}
            </ul>
          </Card>
        )}
      </div>
    </div>
  );
}
