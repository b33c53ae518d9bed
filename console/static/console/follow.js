// Reloads an operation's page while it runs, so that its outcome appears by itself.
setTimeout(() => location.reload(), 1500);
