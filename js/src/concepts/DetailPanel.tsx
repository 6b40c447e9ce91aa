import type { ComponentChildren } from "preact";
import { Thumb } from "../shared/controls";
import { percent, signed } from "../shared/format";
import { Group } from "../shared/Group";
import { useAnswer } from "../shared/hooks";
import type { Item, Preview } from "../shared/protocol";
import type { ConceptHost } from "./host";
import { Axis, Marks, ROW_HEIGHT, scaleFor } from "./marks";
import type { Distinction } from "./protocol";

function Card({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <div class="ics-card">
      <b>{title}</b>
      {children}
    </div>
  );
}

function Samples({ previews, what, marked }: { previews: Preview[]; what: string; marked: string[] }) {
  return (
    <div class="ics-samples">
      {previews.map((preview, i) => (
        <Thumb key={i} preview={preview} alt={preview.row ? "" : `${what} ${i + 1}`} marked={marked} />
      ))}
    </div>
  );
}

function Distinctions({ found }: { found: Distinction[] }) {
  if (!found.length) return <p>No one column or word does so clearly. They may still differ in combinations.</p>;
  return (
    <table class="ics-distinctions">
      <thead>
        <tr>
          <td />
          <th scope="col">of its items</th>
          <th scope="col">of the negatives</th>
        </tr>
      </thead>
      <tbody>
        {found.map(({ rule, items, negatives }) => (
          <tr key={rule}>
            <th scope="row">{rule}</th>
            {[items, negatives].map((share, i) => (
              <td key={i}>
                <span style={{ "--share": percent(share) }}>{percent(share)}</span>
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function DetailPanel({ host, concept }: { host: ConceptHost; concept: number }) {
  const { value: detail, error } = useAnswer(host, "detail", { of: concept });
  if (!detail) return <p class="ics-quiet">{error ?? "Loading…"}</p>;
  const x = scaleFor([0, 1]);
  const marked = detail.distinctions?.map((one) => one.name) ?? host.state.rows[concept].columns;
  const examples = (items: Item[]) => (
    <Group label="Examples" class="ics-samples">
      {items.map((item) => (
        <button
          key={item.index}
          type="button"
          aria-label={`Show example ${item.name}`}
          onClick={() => host.select(item.index)}
        >
          <Thumb preview={item.preview} alt={item.preview.row ? `row ${item.name}` : ""} marked={marked} />
        </button>
      ))}
    </Group>
  );
  return (
    <div class="ics-detail">
      <div class="ics-cards">
        <Card title="How much does it matter?">
          {detail.effect.map((sentence) => (
            <p key={sentence}>{sentence}</p>
          ))}
        </Card>
        {host.state.layer && (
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
        )}
        {detail.distinctions && (
          <div class="ics-card ics-wide">
            <b>What sets its items apart?</b>
            <Distinctions found={detail.distinctions} />
            {detail.distinctions.length > 1 && (
              <p class="ics-quiet">Its score can come from any of these, and not only from the one that you meant.</p>
            )}
          </div>
        )}
        {detail.items.length > 0 && (
          <>
            <Card title="Some of its items">
              <Samples previews={detail.items} what="Item" marked={marked} />
            </Card>
            <Card title="Told apart from these negatives">
              <Samples previews={detail.negatives} what="Negative" marked={marked} />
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
                  <span>{signed(value, 2)}</span>
                  <span class="ics-name" title={other}>
                    {other}
                  </span>
                  {alike && <b class="ics-flag">nearly the same</b>}
                </li>
              ))}
            </ul>
          </Card>
        )}
      </div>
    </div>
  );
}
