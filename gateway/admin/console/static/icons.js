import { svg } from "./dom.js";

const ring = "M3 10a7 7 0 1 0 14 0 7 7 0 1 0-14 0";
const paths = {
  overview: "M3 3v14h14M6.5 12.5l3-4 3 2.5 4-6",
  audit: "M5 2.5h7l3.5 3.5v11.5H5zM8 9.5h4.5M8 13h4.5",
  servers: "M3 3.5h14v5H3zM3 11.5h14v5H3zM6 6h.01M6 14h.01",
  catalog: "M3 3h5.5v5.5H3zM11.5 3H17v5.5h-5.5zM3 11.5h5.5V17H3zM11.5 11.5H17V17h-5.5z",
  approvals: `${ring}M7 10.2l2.2 2.2L13.2 8`,
  changes: "M10 3v8M6 7h8M6 16h8",
  sessions: "M2 10h3.5L8 4l4 12 2.5-6H18",
  keys: "M3 13a3.8 3.8 0 1 0 7.6 0A3.8 3.8 0 1 0 3 13M9.6 10.3 16.5 3.5M14 6l2.5 2.5",
  blocks: `${ring}M5.1 5.1l9.8 9.8`,
  me: "M6.8 6.5a3.2 3.2 0 1 0 6.4 0 3.2 3.2 0 1 0-6.4 0M3.5 17c1.2-5.5 11.8-5.5 13 0",
  connections: "M8.5 11.5l3-3M9 5.5l1-1a3.9 3.9 0 0 1 5.5 5.5l-1 1M11 14.5l-1 1A3.9 3.9 0 0 1 4.5 10l1-1",
  theme: `${ring}M10 3v14M10 7h6M10 10h7M10 13h6`,
  leave: "M8 3.5H4v13h4M8.5 10H17M14 7l3 3-3 3",
  menu: "M3 5h14M3 10h14M3 15h14",
  close: "M5 5l10 10M15 5 5 15",
  filter: "M3 4h14l-5.5 6.5V16l-3-1.5v-4z",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: paths[name] }));
