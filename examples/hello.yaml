# Two tasks that find each other: one listens, and the other calls it.
#   pai job submit examples/hello.yaml --follow
protocolVersion: 2
name: hello
type: job

parameters:
  greeting: Hello

prerequisites:
  - name: python
    type: dockerimage
    uri: paictl/python:bundled

taskRoles:
  hello:
    instances: 2
    dockerImage: python
    resourcePerInstance:
      cpu: 1
      memoryMB: 128
      gpu: 0
      ports:
        chat: 1
    commands:
      - |
        python3 -u - <<'PYTHON'
        import os, socket, time

        me, my_address = os.environ["PAI_TASK_INDEX"], os.environ["PAI_CURRENT_CONTAINER_IP"]
        first_task = os.environ["PAI_HOST_IP_hello_0"], int(os.environ["PAI_PORT_LIST_hello_0_chat"])
        print(f"Task {me} of {os.environ['PAI_JOB_TASK_COUNT']} is up at {my_address}.")

        def call():
            for _ in range(300):
                try:
                    return socket.create_connection(first_task, timeout=30)
                except ConnectionRefusedError:
                    time.sleep(0.1)
            raise SystemExit("Task 0 never listened.")

        peer = socket.create_server(first_task).accept()[0] if me == "0" else call()
        peer.sendall(f"<% $parameters.greeting %> from task {me} at {my_address}!\n".encode())
        print(f"Task {me} heard: {peer.makefile().readline().strip()}")
        PYTHON
