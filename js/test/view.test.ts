import { afterEach, expect, test, vi } from "vitest";
import { type Model, notebookHost } from "../src/adapter";
import { floorFor, HUB, outline, polar, RADIUS, radial } from "../src/revel/geometry";
import { cut, fixed, signed, unpack } from "../src/shared/format";
import { Dropped, frozen } from "../src/shared/host";
import { offlineHost } from "../src/shared/offline";

afterEach(() => vi.useRealTimers());

test("numbers that round to zero carry no sign, and missing ones say so", () => {
  expect([signed(-0.0001), signed(0.0001), signed(0.1234), signed(-2), fixed(null)]).toEqual([
    "0.000",
    "0.000",
    "+0.123",
    "−2.000",
    "missing",
  ]);
});

test("cutting a name never splits a character", () => expect(cut("🐈🐈🐈🐈", 3)).toBe("🐈🐈…"));

test("positions unpack as little-endian uint32", () => expect(unpack("AQAAAAAAAQA=")).toEqual([1, 65536]));

test("the radar's floor is never above a value", () => {
  for (let value = -1; value <= 1; value += 0.013) {
    for (const zoomed of [false, true]) expect(floorFor([1, null, value], zoomed)).toBeLessThanOrEqual(value);
  }
  expect([floorFor([0.93], true), floorFor([0.93], false), floorFor([-0.2], false)]).toEqual([0.9, 0, -0.5]);
  expect([radial(0.9)(0.9), radial(0.9)(1)]).toEqual([HUB, RADIUS]);
});

test("a missing value leaves a gap in the polygon", () => {
  const points = [0, 1, 2, 3, 4].map((axis) => polar(axis, 5, 10));
  expect(outline(points)).toMatch(/Z$/);
  const broken = outline(points.map((point, axis) => (axis === 2 ? null : point)));
  expect(broken.match(/M/g)).toHaveLength(3);
  expect(broken).not.toContain("Z");
});

test("an exported page switches only between results that it holds", async () => {
  const states = [0, 1].map((target) => ({ key: `k${target}`, target, live: true }));
  const host = offlineHost({ example: 0, states, answers: { "k1/detail/0": "found" }, previews: [] } as never);
  expect([host.can("explain", { target: 1 }), host.can("explain", { target: 2 })]).toEqual([true, false]);
  await expect(host.ask("detail", { of: 0 })).rejects.toThrow("needs a running kernel");
  await host.ask("explain", { target: 1 });
  expect(await host.ask("detail", { of: 0 })).toBe("found");
  expect(frozen(host)).toContain("kernel");
});

test("a silent kernel is polled once, reported, and believed again when it answers", async () => {
  vi.useFakeTimers();
  const sent: { id: string; op: string }[] = [];
  const handlers = new Map();
  const model = {
    get: () => ({ job: null }),
    send: (message) => sent.push(message),
    on: (event, handler) => handlers.set(event, handler),
    off() {},
  };
  const { host, disconnect } = notebookHost(model as unknown as Model, () => true);
  const asked = host.ask("explain", {});
  await vi.advanceTimersByTimeAsync(10_000);
  expect(sent.map(({ op }) => op)).toEqual(["explain", "poll"]);
  expect(host.link).toBe("silent");
  handlers.get("msg:custom")({ id: sent[0].id, cancelled: true });
  handlers.get("msg:custom")({ id: sent[1].id });
  await expect(asked).rejects.toBeInstanceOf(Dropped);
  expect(host.link).toBe("live");
  disconnect();
});

test("only a view in sight asks whether it is out of date, and it rests after a slow check", async () => {
  vi.useFakeTimers();
  const sent: { id: string; op: string }[] = [];
  const handlers = new Map();
  const reply = (message) => handlers.get("msg:custom")(message);
  const model = {
    get: () => ({ job: null, live: true }),
    send(message) {
      sent.push(message);
      reply({ id: message.id, value: 2 });
    },
    on: (event, handler) => handlers.set(event, handler),
    off() {},
  };
  let inSight = false;
  const { disconnect } = notebookHost(model as unknown as Model, () => inSight);
  const checksAfter = async (ms: number) => {
    await vi.advanceTimersByTimeAsync(ms);
    return sent.filter(({ op }) => op === "check").length;
  };
  expect(await checksAfter(1000)).toBe(0);
  inSight = true;
  expect(await checksAfter(1000)).toBe(1);
  reply({ id: "check" });
  expect([await checksAfter(15_000), await checksAfter(5000), await checksAfter(60_000)]).toEqual([1, 2, 2]);
  disconnect();
});
