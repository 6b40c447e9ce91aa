import { scaleLinear } from "d3-scale";
import type { Maybe } from "../shared/format";

export const RADIUS = 120;
/** The scale's lowest value is a ring, not the centre, so that it is never mistaken for a missing one. */
export const HUB = 14;
const FLOORS = [0.99, 0.98, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.2, 0, -0.5, -1];

export type Point = [number, number];

/** The value at the hub, which is below none of these. Zoomed, it is as near to the lowest as a round number comes. */
export function floorFor(values: Maybe[], zoomed: boolean): number {
  const lowest = Math.min(1, ...values.filter((value) => value !== null));
  return FLOORS.find((floor) => floor <= lowest && (zoomed || floor <= 0)) ?? -1;
}

export function radial(floor: number) {
  return scaleLinear([floor, 1], [HUB, RADIUS]);
}

export function polar(axis: number, axes: number, distance: number): Point {
  const angle = (2 * Math.PI * axis) / axes;
  return [distance * Math.sin(angle), -distance * Math.cos(angle)];
}

/** A line between neighbouring axes only: a missing value leaves a gap, and is never drawn as zero. */
export function outline(points: (Point | null)[]): string {
  if (points.every((point) => point)) return `M${points.join("L")}Z`;
  return points
    .map((point, i) => (point && points[(i + 1) % points.length] ? `M${point}L${points[(i + 1) % points.length]}` : ""))
    .join("");
}
