// Not a module, so that it runs before the first paint.
try {
  document.documentElement.dataset.theme = localStorage.getItem("mcp-gateway-theme") ?? "system";
} catch {
  document.documentElement.dataset.theme = "system";
}
